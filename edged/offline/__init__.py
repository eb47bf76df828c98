"""Transcribes recordings, through the daemon or with an engine worker of its own."""
