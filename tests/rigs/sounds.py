"""Wordless sounds, and a room to play things in."""

import numpy as np

from edged.jobs import SAMPLE_RATE


def _times(seconds):
    return np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def _scaled(sound, level):
    return (sound * level / sound.std()).astype(np.float32)


def hiss(seconds, level=0.001, seed=0):
    return _scaled(np.random.default_rng(seed).normal(size=len(_times(seconds))), level)


def fan(seconds, level=0.03):
    rumble = np.convolve(hiss(seconds, 1), np.hanning(40), "same")
    return _scaled(rumble + 2 * np.sin(2 * np.pi * 120 * _times(seconds)), level)


def clicks(seconds):
    return hiss(seconds, 0.5) * np.exp(-400 * (_times(seconds) % 0.4)).astype(np.float32)


def music(seconds):
    times = _times(seconds)
    pitch = 220 * 2 ** (np.array([0, 4, 7, 12, 7, 5])[(times * 3).astype(int) % 6] / 12)
    tone = sum(np.sin(2 * np.pi * pitch * times * overtone) / overtone for overtone in range(1, 7))
    return _scaled(tone * np.exp(-3 * (times * 3 % 1)), 0.1)


def howl(seconds):
    """A wavering buzz, which fools the speech detector."""
    times = _times(seconds)
    phase = 2 * np.pi * np.cumsum(170 + 60 * np.sin(2 * np.pi * 2.3 * times)) / SAMPLE_RATE
    tone = sum(np.sin(phase * overtone) / overtone for overtone in range(1, 15))
    return _scaled(tone * np.sin(np.pi * times / seconds), 0.1)


def in_a_room(*parts, noise=0.001):
    audio = np.concatenate(parts)
    return audio + np.random.default_rng(0).normal(0, noise, len(audio)).astype(np.float32)
