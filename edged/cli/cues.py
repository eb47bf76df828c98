"""Cuts finals into subtitles that can be read in the time that they are shown."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rich.cells import cell_len

from edged.cli.text import printable
from edged.protocol import Final, Word
from edged.words import split_words

_COLUMNS = 42
_SHORTEST_SECONDS = 1.0
_LONGEST_SECONDS = 7.0
_PAUSE_SECONDS = 0.6
# In most languages so short a word is an article or a preposition, and belongs with the next.
_LITTLE_WORD_COLUMNS = 3
_CLOSERS = "[\"')\\]\u2019\u201d\u00bb\u300d\u300f\uff09]*"
_SENTENCE_END = re.compile(f"[.?!\u2026\u3002\uff1f\uff01\u061f\u0964]{_CLOSERS}$")
_CLAUSE_END = re.compile(f"[,;:\u3001\uff0c\uff1b\uff1a\u060c]{_CLOSERS}$")
_ABBREVIATION = re.compile(r"\s*(?:[A-Z]|Mrs?|Ms|Dr|St|Prof)\.")

# Costs, against 1 for each cue. The cheapest way to cut wins.
_GOOD_BREAK = -1.5
_BREAK_AT_CLAUSE = 0.0
_BREAK_AT_SPACE = 1.0
_BREAK_AFTER_LITTLE_WORD = 1.4
_BREAK_IN_RUN = 2.0
_TOO_BRIEF = 4.0
_LINE_COLUMNS_PER_COST = 12


@dataclass(frozen=True)
class Cue:
    number: int
    start: float
    end: float
    lines: tuple[str, ...]


class Subtitler:
    """Takes one recording's finals, in order."""

    def __init__(self) -> None:
        self._count = 0
        self._free_at = 0.0

    def cues(self, final: Final) -> Iterator[Cue]:
        """A final without word times has its time shared out by characters."""
        timed = final.words or [Word(final.text, final.start, final.end, final.confidence)]
        words = [part for word in timed for part in _parts(word)]
        layout = _Layout(words)
        for first, after in pairwise(layout.cuts()):
            start = max(words[first].start, self._free_at)
            end = min(
                max(words[after - 1].end, start + _SHORTEST_SECONDS), start + _LONGEST_SECONDS
            )
            if after < len(words) and start < words[after].start:
                end = min(end, words[after].start)
            self._count += 1
            self._free_at = end
            yield Cue(self._count, start, end, layout.lines(first, after))


def _parts(word: Word) -> Iterator[Word]:
    """Each narrow enough for a line, with its share of the time."""
    texts = [part for text in split_words(printable(word.text)) for part in _chopped(text)]
    edges = [0, *accumulate(map(len, texts))]
    times = [word.start + (word.end - word.start) * edge / (edges[-1] or 1) for edge in edges]
    for text, (start, end) in zip(texts, pairwise(times), strict=True):
        yield Word(text, start, end, word.confidence)


def _chopped(text: str) -> Iterator[str]:
    part = ""
    for character in re.sub(r"^\s+", " ", text):
        if cell_len(part + character) > _COLUMNS and not _is_mark(character):
            yield part
            part = ""
        part += character
    yield part


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


class _Layout:
    """Where to break some words. An index names the place before that word."""

    def __init__(self, words: list[Word]) -> None:
        self._words = words
        self._edges = [0, *accumulate(cell_len(word.text) for word in words)]
        self._break_costs = [0.0, *(_break_cost(*pair) for pair in pairwise(words)), 0.0]

    def cuts(self) -> list[int]:
        best: dict[int, tuple[float, list[int]]] = {len(self._words): (0, [len(self._words)])}
        for first in reversed(range(len(self._words))):
            cost, after = min(
                (self._cue_cost(first, after) + best[after][0], after)
                for after in range(first + 1, self._line_end(self._line_end(first)) + 1)
                if after == first + 1 or self._seconds(first, after) <= _LONGEST_SECONDS
            )
            best[first] = cost, [first, *best[after][1]]
        return best[0][1]

    def lines(self, first: int, after: int) -> tuple[str, ...]:
        def cost(middle: int) -> float:
            imbalance = abs(self._edges[first] + self._edges[after] - 2 * self._edges[middle])
            return imbalance / _LINE_COLUMNS_PER_COST + self._break_costs[middle]

        breaks = [first, after]
        if after > (furthest := self._line_end(first)):
            places = (n for n in range(first + 1, furthest + 1) if self._line_end(n) >= after)
            breaks.insert(1, min(places, key=cost))
        return tuple(
            "".join(word.text for word in self._words[start:end]).strip()
            for start, end in pairwise(breaks)
        )

    def _line_end(self, first: int) -> int:
        """Of the longest line that begins here."""
        if first == len(self._words):
            return first
        unseen = self._words[first].text.startswith(" ")
        return max(bisect_right(self._edges, self._edges[first] + unseen + _COLUMNS) - 1, first + 1)

    def _seconds(self, first: int, after: int) -> float:
        return self._words[after - 1].end - self._words[first].start

    def _cue_cost(self, first: int, after: int) -> float:
        # A cue may stay until the next begins. The square makes cues of even length the cheapest.
        is_last = after == len(self._words)
        until = self._words[-1].end if is_last else self._words[after].start
        is_brief = until - self._words[first].start < _SHORTEST_SECONDS
        fullness = (self._edges[after] - self._edges[first]) / (2 * _COLUMNS)
        return 1 + fullness**2 + self._break_costs[after] + _TOO_BRIEF * is_brief


def _break_cost(before: Word, after: Word) -> float:
    is_abbreviation = _ABBREVIATION.fullmatch(before.text)
    ends_sentence = _SENTENCE_END.search(before.text) and not is_abbreviation
    if ends_sentence or after.start - before.end >= _PAUSE_SECONDS:
        return _GOOD_BREAK
    if _CLAUSE_END.search(before.text):
        return _BREAK_AT_CLAUSE
    if is_abbreviation or not after.text.startswith(" "):
        return _BREAK_IN_RUN
    is_little = cell_len(before.text.strip()) <= _LITTLE_WORD_COLUMNS
    return _BREAK_AFTER_LITTLE_WORD if is_little else _BREAK_AT_SPACE
