"""Transcribes audio that is no microphone's: files, pipes, and what apps and Wyoming send."""
