"""Silero's voice activity detector, driving a segmenter."""

from collections.abc import Iterator

import numpy as np

from edged.audio.messages import FRAME
from edged.config import Settings
from edged.jobs import Samples
from edged.speech.segmenter import SILENCE_DB, Decision, Segmenter, level_db
from edged.speech.silero import Silero

# Left running, Silero's state drifts until it misses clear speech. 2 s.
_RESET_AFTER_FRAMES = 64
# Above this a word may be starting, and a reset would lose it.
_SURELY_QUIET = 0.1
# Silero misses quiet words, so it hears the audio raised until its recent peaks reach this level.
_TARGET_DB = -20
_MOST_GAIN_DB = 30
_RELEASE_DB_A_FRAME = 0.1


class SpeechDetector:
    """Takes blocks of any size. How the audio is split makes no difference to the decisions."""

    def __init__(self, settings: Settings) -> None:
        self.segmenter = Segmenter(settings)
        self._silero = Silero()
        self._unframed: Samples = np.empty(0, np.float32)
        self._since_reset = 0
        self._peak_db = SILENCE_DB

    @property
    def position(self) -> int:
        return self.segmenter.position + len(self._unframed)

    def feed(self, samples: Samples) -> list[Decision]:
        if len(self._unframed):
            samples = np.concatenate([self._unframed, samples])
        whole = len(samples) - len(samples) % FRAME
        self._unframed = samples[whole:]
        decisions = []
        for frame in samples[:whole].reshape(-1, FRAME):
            decisions += self.segmenter.feed(frame, self._probability(frame))
        return decisions

    def interrupt(self, lost: int = 0) -> list[Decision]:
        """The audio stops here, and resumes `lost` samples later, if ever."""
        lost += len(self._unframed)
        self._unframed = self._unframed[:0]
        self._reset()
        return self.segmenter.interrupt(lost)

    def probabilities(self, samples: Samples) -> Iterator[float]:
        """Of each whole frame, for a caller that has cut the audio already."""
        return map(self._probability, samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME))

    def _probability(self, frame: Samples) -> float:
        self._peak_db = max(level_db(frame), self._peak_db - _RELEASE_DB_A_FRAME)
        gain_db = min(max(_TARGET_DB - self._peak_db, 0), _MOST_GAIN_DB)
        probability = self._silero.probability(frame * 10 ** (gain_db / 20))
        self._since_reset += 1
        is_due = self._since_reset >= _RESET_AFTER_FRAMES
        if is_due and probability < _SURELY_QUIET and not self.segmenter.speaking:
            self._reset()
        return probability

    def _reset(self) -> None:
        self._silero.reset()
        self._since_reset = 0
