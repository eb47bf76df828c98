"""Frames and their speech probabilities in, utterances out. No I/O and no clock."""

import math
from dataclasses import dataclass

import numpy as np

from edged.audio.messages import FRAME
from edged.config import Settings
from edged.jobs import SAMPLE_RATE, Samples

_ONSET_FRAMES = 2
_PRE_ROLL_FRAMES = 16
_TAIL_FRAMES = 5
# Silero turns on and off about this late. Loudness says where the speech really stopped or resumed.
_ON_LAG_FRAMES = 2
_OFF_LAG_FRAMES = 3
_SPEECH_RANGE_DB = 30
_ABOVE_NOISE_DB = 6
# Within an utterance, this share of the threshold is enough to count as speech.
_HYSTERESIS = 0.7

SILENCE_DB = -100.0


def level_db(samples: Samples) -> float:
    return 10 * math.log10(float(samples @ samples) / len(samples) + 10 ** (SILENCE_DB / 10))


@dataclass(frozen=True, eq=False)
class Span:
    samples: Samples
    """The speech, with a little of what came before and after."""
    start: int
    end: int
    """Of the speech itself, in samples of the source."""
    origin: int
    """Where in the source `samples` begins."""
    voice: float
    """The highest speech probability in `samples`."""


@dataclass(frozen=True)
class Began:
    start: int


@dataclass(frozen=True)
class Paused:
    """Unless `Resumed` comes first, `Ended` will follow with this very span."""

    span: Span


@dataclass(frozen=True)
class Resumed:
    pass


@dataclass(frozen=True)
class Ended:
    span: Span


Decision = Began | Paused | Resumed | Ended


class Segmenter:
    def __init__(self, settings: Settings) -> None:
        self._threshold = settings.speech_threshold
        # Rounded down, since the end of the speech is rounded up to a whole frame.
        self._silence = settings.silence_ms * SAMPLE_RATE // 1000 // FRAME
        self._tail = min(_TAIL_FRAMES, self._silence)
        self._longest = int(settings.max_utterance_seconds * SAMPLE_RATE) // FRAME

        self._origin = 0  # In samples. The other positions index `_frames`.
        self._frames: list[Samples] = []
        self._levels: list[float] = []
        self._probabilities: list[float] = []
        self._onset = 0
        self._start: int | None = None
        self._end = 0
        self._noise_db = SILENCE_DB
        self._pause: Span | None = None

    @property
    def position(self) -> int:
        return self._origin + len(self._frames) * FRAME

    @property
    def speaking(self) -> bool:
        return self._start is not None

    @property
    def voice(self) -> float:
        """The highest speech probability in `so_far`."""
        return max(self._probabilities)

    def so_far(self) -> Samples:
        return np.concatenate(self._frames)

    def feed(self, frame: Samples, probability: float) -> list[Decision]:
        self._frames.append(frame)
        self._levels.append(level_db(frame))
        self._probabilities.append(probability)
        if not self.speaking:
            return self._await_speech(probability)
        if probability >= self._threshold * _HYSTERESIS:
            decisions = self._extend()
        else:
            decisions = self._await_silence()
        if self.speaking and len(self._frames) >= self._longest:
            decisions += self._cut()
        return decisions

    def interrupt(self, lost: int = 0) -> list[Decision]:
        """End any utterance now, and step over `lost` samples."""
        decisions = self._finish() if self.speaking else []
        self._forget(len(self._frames))
        self._origin += lost
        self._onset = 0
        return decisions

    def _await_speech(self, probability: float) -> list[Decision]:
        self._onset = self._onset + 1 if probability >= self._threshold else 0
        self._forget(max(0, len(self._frames) - _PRE_ROLL_FRAMES - _ONSET_FRAMES))
        if self._onset < _ONSET_FRAMES:
            return []
        self._onset = 0
        self._noise_db = min(self._levels)
        self._end = len(self._frames)
        return self._begin(max(0, self._end - _ONSET_FRAMES - _ON_LAG_FRAMES))

    def _begin(self, start: int) -> list[Decision]:
        self._start = start
        return [Began(self._origin + start * FRAME)]

    def _is_loud(self) -> bool:
        quietest = max(max(self._levels) - _SPEECH_RANGE_DB, self._noise_db + _ABOVE_NOISE_DB)
        return self._levels[-1] >= quietest

    def _extend(self) -> list[Decision]:
        lag = 0 if self._pause or self._is_loud() else _OFF_LAG_FRAMES
        self._end = max(self._end, len(self._frames) - lag)
        if self._pause is None:
            return []
        self._pause = None
        return [Resumed()]

    def _await_silence(self) -> list[Decision]:
        quiet = len(self._frames) - self._end
        if quiet >= self._silence:
            rising = self._is_loud() and (
                self._levels[-1] >= min(self._levels[self._end :]) + 2 * _ABOVE_NOISE_DB
            )
            if not rising or quiet >= self._silence + _ON_LAG_FRAMES:
                return self._finish()
        if quiet >= self._tail and self._pause is None:
            self._pause = self._span(self._end + self._tail)
            return [Paused(self._pause)]
        return []

    def _cut(self) -> list[Decision]:
        """Speech has run past the cap: part it at the quietest point of its last third."""
        if self._pause:
            return self._finish()
        first = 2 * self._longest // 3
        smoothed = np.convolve(self._levels[first:], np.ones(3), "valid")
        cut = first + 1 + int(smoothed.argmin())
        if cut >= self._end:
            return self._finish()
        ended = Ended(self._span(cut))
        self._forget(cut)
        self._end -= cut
        return [ended, *self._begin(0)]

    def _finish(self) -> list[Decision]:
        span = self._pause or self._span(self._end + self._tail)
        self._forget(len(span.samples) // FRAME)
        self._start = self._pause = None
        return [Ended(span)]

    def _span(self, frames: int) -> Span:
        return Span(
            np.concatenate(self._frames[:frames]),
            self._origin + (self._start or 0) * FRAME,
            self._origin + min(frames, self._end) * FRAME,
            self._origin,
            max(self._probabilities[:frames]),
        )

    def _forget(self, frames: int) -> None:
        del self._frames[:frames], self._levels[:frames], self._probabilities[:frames]
        self._origin += frames * FRAME
