"""Engines on disk, the machine that they are for, and their memory plans. Needs no torch."""
