"""Works out when a stream's samples were captured, however late they are read. No I/O."""

import math

from edged.audio.messages import FRAME
from edged.jobs import SAMPLE_RATE

_SPAN_SECONDS = 1
_STEADY_WITHIN_SECONDS = FRAME / SAMPLE_RATE


class CaptureClock:
    """Counts samples, since a sound server can hold a backlog of which the stream shows nothing.

    The count falls behind where a device runs slow, or loses samples in silence. So it moves
    forward once two spans of audio in a row are equally late: a backlog would shrink or grow.
    """

    def __init__(self, started_at: float) -> None:
        self._origin = started_at
        self._seconds = 0.0
        self._span_ends: float = _SPAN_SECONDS
        self._span_origin = self._last_span_origin = math.inf

    def date(self, seconds: float, at_latest: float) -> float:
        """When the last of the next `seconds` of audio was captured. It errs on the early side."""
        self._seconds += seconds
        self._span_origin = min(self._span_origin, at_latest - self._seconds)
        self._origin = min(self._origin, self._span_origin)
        if self._seconds >= self._span_ends:
            if abs(self._span_origin - self._last_span_origin) < _STEADY_WITHIN_SECONDS:
                self._origin = min(self._span_origin, self._last_span_origin)
            self._last_span_origin, self._span_origin = self._span_origin, math.inf
            self._span_ends = self._seconds + _SPAN_SECONDS
        return self._origin + self._seconds
