"""From a microphone or a file to mono samples at 16 kHz."""
