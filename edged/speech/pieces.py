"""Cuts a recording into the pieces that the engine is given. No I/O and no clock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from edged.config import Settings
from edged.jobs import SAMPLE_RATE, Samples
from edged.protocol import Word
from edged.speech.detector import SpeechDetector
from edged.speech.segmenter import Decision, Ended, Paused, Span

# After a longer pause the speaker, the subject or the language may have changed.
_LONGEST_JOINED_PAUSE = 3 * SAMPLE_RATE // 2


@dataclass(frozen=True)
class Piece:
    """Neighbouring utterances, without the pauses between them."""

    spans: tuple[Span, ...]

    @property
    def start(self) -> int:
        return self.spans[0].start

    @property
    def end(self) -> int:
        return self.spans[-1].end

    @property
    def samples(self) -> Samples:
        return np.concatenate([span.samples for span in self.spans])

    def place(self, word: Word) -> Word:
        """From seconds of `samples` to seconds of the recording.

        A word that straddles a join goes to the utterance whose speech it shares the most with.
        """
        offsets = accumulate((len(span.samples) for span in self.spans), initial=0)
        start, end = round(word.start * SAMPLE_RATE), round(word.end * SAMPLE_RATE)

        def shared(candidate: tuple[Span, int]) -> int:
            span, shift = candidate
            return min(end + shift, span.end) - max(start + shift, span.start)

        shifts = ((span, span.origin - at) for span, at in zip(self.spans, offsets, strict=False))
        span, shift = max(shifts, key=shared)
        bounds = np.clip([start + shift, end + shift], span.origin, span.origin + len(span.samples))
        return Word(word.text, seconds(int(bounds[0])), seconds(int(bounds[1])), word.confidence)


@dataclass(frozen=True)
class Guess:
    """The piece that will come, unless the speaker goes on."""

    piece: Piece


class Cutter:
    def __init__(self, settings: Settings, joins: bool = True, guesses: bool = False) -> None:
        self._detector = SpeechDetector(settings)
        self._longest = int(settings.max_utterance_seconds * SAMPLE_RATE)
        self._joins = joins
        self._guesses = guesses
        self._held: tuple[Span, ...] = ()

    def feed(self, samples: Samples) -> list[Piece | Guess]:
        found = self._take(self._detector.feed(samples))
        if self._held and not (self._joins and self._may_grow()):
            found += self.release()
        return found

    def release(self) -> list[Piece]:
        """Gives up the piece that is waiting to be joined by the next utterance."""
        held, self._held = self._held, ()
        return [Piece(held)] if held else []

    def finish(self) -> list[Piece | Guess]:
        return [*self._take(self._detector.interrupt()), *self.release()]

    def _may_grow(self) -> bool:
        pause = self._detector.position - self._held[-1].end
        return self._detector.segmenter.speaking or pause <= _LONGEST_JOINED_PAUSE

    def _take(self, decisions: list[Decision]) -> list[Piece | Guess]:
        found: list[Piece | Guess] = []
        for decision in decisions:
            if isinstance(decision, Ended):
                *full, last = self._with(decision.span)
                found += full
                self._held = last.spans
            elif isinstance(decision, Paused) and self._guesses:
                *full, last = self._with(decision.span)
                # The utterance can only grow, so a piece that has no room for it now never will.
                found += [*(self.release() if full else ()), Guess(last)]
        return found

    def _with(self, span: Span) -> Iterator[Piece]:
        return pack([*self._held, span], self._longest if self._joins else 0)


def find_utterances(blocks: Iterable[Samples], settings: Settings) -> Iterator[Span]:
    detector = SpeechDetector(settings)
    for block in blocks:
        yield from (found.span for found in detector.feed(block) if isinstance(found, Ended))
    yield from (found.span for found in detector.interrupt() if isinstance(found, Ended))


def pack(utterances: Iterable[Span], longest: int) -> Iterator[Piece]:
    """Joins neighbours up to `longest` samples: Whisper is more accurate with more context."""
    spans: list[Span] = []
    for following in utterances:
        if spans and (
            following.start - spans[-1].end > _LONGEST_JOINED_PAUSE
            or following.end - spans[0].start > longest
            or sum(len(span.samples) for span in [*spans, following]) > longest
        ):
            yield Piece(tuple(spans))
            spans = []
        spans.append(following)
    if spans:
        yield Piece(tuple(spans))


def seconds(samples: int) -> float:
    return round(samples / SAMPLE_RATE, 3)
