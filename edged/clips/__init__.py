"""Transcribes the audio that clients bring: files, pipes and streams."""
