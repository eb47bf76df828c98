"""The user's vocabulary: a listed term replaces words that look like it, if the audio agrees.

Whisper never sees the list, so it cannot recite it, and words unlike every term cannot change.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from rapidfuzz import distance, process

from edged.whisper.lexicon import Lexicon
from edged.whisper.reader import Reader
from edged.words import letters_of, shared_length, split_words

_LEAST_LIKENESS = 0.55
# An unknown word is often heard as several known ones.
_EXTRA_WORDS = 2
_MOST_TRIALS = 24
# Tokens scored after a term, which show whether it accounts for all that was said.
_FOLLOWING_TOKENS = 3
_CORE = re.compile(r"\W*(.*?)(?:['\u2019]s)?\W*$", re.DOTALL)


class _Match(NamedTuple):
    likeness: float
    start: int
    end: int
    """In characters of the text."""
    term: str


def favour_terms(
    tokens: list[int], terms: tuple[str, ...], lexicon: Lexicon, reader: Reader
) -> list[int]:
    text = lexicon.spelling_of(tokens)
    heard = lexicon.tokens_of(text)
    matches = _matches(text, terms)
    if not matches or len(heard) >= reader.most_tokens:
        return tokens
    heard.append(lexicon.end)
    as_heard = reader.log_probabilities(heard)

    def advantage(match: _Match) -> float:
        tried = [*lexicon.tokens_of(_replaced(text, [match])), lexicon.end]
        if len(tried) > reader.most_tokens:
            return -np.inf
        first = shared_length(heard, tried)
        same = shared_length(heard[first:][::-1], tried[first:][::-1])
        unscored = max(0, same - _FOLLOWING_TOKENS)
        cost = sum(as_heard[first : len(heard) - unscored])
        cost -= sum(reader.log_probabilities(tried[: len(tried) - unscored], first))
        return _bonus(match, len(tried) - first - same, text, cost) - cost

    # From the right, so that each trial finds what comes before it still cached.
    trials = {match: advantage(match) for match in sorted(matches, key=lambda m: -m.start)}
    chosen: list[_Match] = []
    for match in sorted(trials, key=trials.__getitem__, reverse=True):
        if trials[match] > 0 and not any(_overlap(match, other) for other in chosen):
            chosen.append(match)
    favoured = lexicon.tokens_of(_replaced(text, chosen))
    return favoured if chosen and len(favoured) <= reader.most_tokens else tokens


def _bonus(match: _Match, new_tokens: int, text: str, cost: float) -> float:
    return 3.0 * new_tokens


def _matches(text: str, terms: tuple[str, ...]) -> list[_Match]:
    """The likeliest mishearings. Words that already spell a term are left alone."""
    keys, most_words = _index(terms)
    spans = list(dict.fromkeys(_spans(text, most_words + _EXTRA_WORDS)))
    likeness = process.cdist(
        [letters_of(text[start:end]) for start, end in spans],
        keys,
        scorer=distance.Indel.normalized_similarity,
        score_cutoff=_LEAST_LIKENESS,
    )
    matches = [
        _Match(float(row[term]), start, end, terms[term])
        for (start, end), row in zip(spans, likeness, strict=True)
        for term in np.flatnonzero(row)
    ]
    right = [m for m in matches if text[m.start : m.end] in (m.term, _capitalised(m.term))]
    doubtful = [m for m in matches if not any(_overlap(m, other) for other in right)]
    return [
        # Whisper's capital is kept: it may begin a sentence.
        m._replace(term=_capitalised(m.term)) if text[m.start].isupper() else m
        for m in sorted(doubtful, reverse=True)[:_MOST_TRIALS]
    ]


@lru_cache(maxsize=2)
def _index(terms: tuple[str, ...]) -> tuple[list[str], int]:
    return [letters_of(term) for term in terms], max(len(split_words(term)) for term in terms)


def _spans(text: str, most_words: int) -> Iterator[tuple[int, int]]:
    """Each run of words, without the punctuation at its ends."""
    edges = [0, *accumulate(map(len, split_words(text)))]
    for index, start in enumerate(edges):
        for end in edges[index + 1 : index + 1 + most_words]:
            if (core := _CORE.match(text, start, end)) and core[1]:
                yield core.span(1)


def _capitalised(term: str) -> str:
    return term[0].upper() + term[1:] if term.islower() else term


def _overlap(first: _Match, second: _Match) -> bool:
    return first.start < second.end and second.start < first.end


def _replaced(text: str, matches: list[_Match]) -> str:
    for match in sorted(matches, key=lambda match: -match.start):
        text = text[: match.start] + match.term + text[match.end :]
    return text
