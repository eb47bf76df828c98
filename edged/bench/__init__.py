"""Measures this machine: the engine alone, and the whole daemon."""
