"""Bundled synthetic speech, made with Piper's en_US-ljspeech-medium voice."""

import wave
from pathlib import Path

import numpy as np

from edged.jobs import Samples

CALIBRATION = Path(__file__).with_name("calibration.wav")
CHECK = Path(__file__).with_name("check.wav")
ERRAND = Path(__file__).with_name("errand.opus")
CHECK_TEXT = "The robot is ready to listen, and the kitchen light is on."


def read_sample(path: Path) -> Samples:
    """A WAV file of ours: 16 kHz, mono, 16-bit."""
    with wave.open(str(path)) as recording:
        pcm = np.frombuffer(recording.readframes(recording.getnframes()), "<i2")
    return np.asarray(pcm / 32768, np.float32)
