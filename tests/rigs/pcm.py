"""Audio as a client would send it."""

import numpy as np

from edged.jobs import SAMPLE_RATE


def pcm_bytes(samples, rate=SAMPLE_RATE, width=2, channels=1):
    times = np.arange(len(samples) * rate // SAMPLE_RATE) * SAMPLE_RATE / rate
    resampled = np.interp(times, np.arange(len(samples) + 1), np.pad(samples, (0, 1)))
    scaled = (resampled * 2**31).astype("<i4")
    top = scaled.repeat(channels).view(np.uint8).reshape(-1, 4)[:, 4 - width :]
    return (top ^ 0x80 if width == 1 else top).tobytes()
