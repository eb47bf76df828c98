"""Live Whisper speech-to-text. Applications import `edged.client`."""
