"""Keeps out what was captured while a source was deaf, however late it arrives. No clock."""

import math

from edged.audio.messages import FRAME, Audio
from edged.jobs import SAMPLE_RATE

# What a block's time cannot allow for: the resampler's last frame, and the way from the diaphragm.
_UNSEEN_DELAY_SECONDS = 2 * FRAME / SAMPLE_RATE


class Gate:
    def __init__(self) -> None:
        self.is_closed = False
        self._opened_at = -math.inf
        self._previous_at = math.inf

    def close(self) -> None:
        self.is_closed = True

    def open(self, now: float) -> None:
        self.is_closed, self._opened_at = False, now

    def withheld(self, audio: Audio) -> int:
        """How many of its first samples must not be heard. Give it every block, in order."""
        length = len(audio.samples)
        # A block whose reading stalled is older than its time says, but never than the one before.
        began_at = min(audio.heard_at - length / SAMPLE_RATE, self._previous_at)
        self._previous_at = audio.heard_at
        if self.is_closed:
            return length
        seconds = max(0, self._opened_at + _UNSEEN_DELAY_SECONDS - began_at)
        # Whole frames, since a remainder would delay every later frame by a block.
        return min(length, math.ceil(seconds * SAMPLE_RATE / FRAME) * FRAME)
