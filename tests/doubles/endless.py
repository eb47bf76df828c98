"""A microphone that repeats one hour of a noisy room, at the pace named in DOUBLE_DIR/pace.

Its audio and its clock depend only on the position, so a final's times can be checked against it.
"""

import os
import time
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from edged.audio.messages import FRAME, Audio, Opened
from edged.channel import connect_to_parent
from edged.jobs import SAMPLE_RATE
from tests.recordings import TEXTS, samples_of

SLOT = 120000
"""Samples. Each slot holds one utterance."""
SLOTS_AN_HOUR = 3600 * SAMPLE_RATE // SLOT

_BLOCK = 30 * FRAME
_LOST_BY_A_RESTART = 3 * SAMPLE_RATE
_ROOM = np.random.default_rng(0).normal(0, 0.0005, 2 * SLOT).astype(np.float32)
_recording = cache(samples_of)


def speech_in(slot):
    """Where it starts within the slot, and its samples: up to 4.5 s, and down to -30 dB."""
    random = np.random.default_rng(slot % SLOTS_AN_HOUR)
    samples = _recording(random.choice(sorted(TEXTS)))[: random.integers(24000, 72000)]
    return int(random.integers(16000, 24000)), samples * np.float32(10 ** random.uniform(-1.5, 0))


def audio_of(slot):
    shift = slot % SLOTS_AN_HOUR * 7919 % SLOT
    audio = _ROOM[shift : shift + SLOT].copy()
    if slot % 5 == 0:
        audio[-4000:] *= 400
    start, speech = speech_in(slot)
    audio[start : start + len(speech)] += speech
    return audio.clip(-1, 1)


def main():
    parent = connect_to_parent()
    played = parent.receive().played
    position = played + _LOST_BY_A_RESTART if played else 0
    parent.send(Opened("an endless room"))
    for slot in count(position // SLOT):
        audio = audio_of(slot)
        while (offset := position - slot * SLOT) < SLOT:
            while parent.has_message():
                parent.receive()
            pace = Path(os.environ["DOUBLE_DIR"], "pace").read_text()
            block = audio[offset : offset + (_BLOCK if pace == "fast" else 4 * FRAME)]
            position += len(block)
            if pace != "fast":
                time.sleep(len(block) / SAMPLE_RATE)
            parent.send(Audio(block * (pace != "quiet"), position / SAMPLE_RATE))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
