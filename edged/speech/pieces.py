"""Cuts a recording into the pieces that the engine is given."""

from collections.abc import Iterable, Iterator

import numpy as np

from edged.config import Settings
from edged.jobs import SAMPLE_RATE, Samples
from edged.speech.detector import SpeechDetector
from edged.speech.segmenter import Ended, Span

# After a longer pause the speaker, the subject or the language may have changed.
_LONGEST_JOINED_PAUSE = 3 * SAMPLE_RATE // 2


def find_utterances(blocks: Iterable[Samples], settings: Settings) -> Iterator[Span]:
    detector = SpeechDetector(settings)
    for block in blocks:
        yield from (found.span for found in detector.feed(block) if isinstance(found, Ended))
    yield from (found.span for found in detector.interrupt() if isinstance(found, Ended))


def pack(utterances: Iterable[Span], longest: int) -> Iterator[Span]:
    """Joins neighbours up to `longest` samples: Whisper is more accurate with more context."""
    piece = None
    for following in utterances:
        if piece is None:
            piece = following
        elif (
            following.start - piece.end <= _LONGEST_JOINED_PAUSE
            and following.end - piece.start <= longest
            and len(piece.samples) + len(following.samples) <= longest
        ):
            samples = np.concatenate([piece.samples, following.samples])
            piece = Span(samples, piece.start, following.end)
        else:
            yield piece
            piece = following
    if piece:
        yield piece
