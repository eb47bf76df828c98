"""Whisper itself: features, the model, the vocabulary and the decoding loop."""
