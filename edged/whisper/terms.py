"""The user's vocabulary: a listed term replaces words that look like it, if the audio agrees.

Whisper never sees the list, so it cannot recite it, and words unlike every term cannot change.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import distance, process

from edged.protocol import MAX_TERMS
from edged.whisper.lexicon import Lexicon
from edged.whisper.reader import Reader
from edged.words import letters_of, shared_length, split_words

_LEAST_LIKENESS = 0.65
# How much less likely than what was heard a term may be, in nats. Whisper knows common words
# already, and a lift for "unlock" would be taken from "lock".
_COMMON_TERM_BONUS = 1.5
_BONUS_PER_LIKENESS = 25
_LIKENESS_WITH_NO_BONUS = 0.4
# An unknown word is often heard as several known ones.
_EXTRA_WORDS = 2
_MOST_TRIALS = 24
# Tokens scored after a term, which show whether it accounts for all that was said.
_FOLLOWING_TOKENS = 3
_SOUNDS = str.maketrans("eiouycqzv", "aaaaakksw", "h")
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
        return _bonus(text[match.start : match.end], match.term, lexicon) - cost

    # From the right, so that each trial finds what comes before it still cached.
    trials = {match: advantage(match) for match in sorted(matches, key=lambda m: -m.start)}
    chosen: list[_Match] = []
    for match in sorted(trials, key=trials.__getitem__, reverse=True):
        if trials[match] > 0 and not any(_overlap(match, other) for other in chosen):
            chosen.append(match)
    favoured = lexicon.tokens_of(_replaced(text, chosen))
    return favoured if chosen and len(favoured) <= reader.most_tokens else tokens


def _bonus(heard: str, term: str, lexicon: Lexicon) -> float:
    """Only the words that would change count: "turn on" is not much like "turn off"."""
    old, new = ([letters_of(word) for word in split_words(text)] for text in (heard, term))
    # Where only the capitals differ, all of it changes.
    kept = set(old) & set(new) if old != new else set()
    lost, gained = ([word for word in words if word not in kept] for words in (old, new))
    if all(map(lexicon.is_common, gained)):
        return _COMMON_TERM_BONUS
    likeness = float(_likeness(["".join(lost)], ["".join(gained)])[0, 0])
    bonus = _BONUS_PER_LIKENESS * max(0, likeness - _LIKENESS_WITH_NO_BONUS)
    # One common word may well be what was said. A made-up one, or a string of them, seldom is.
    return bonus / 2 if len(lost) == 1 and lexicon.is_common(lost[0]) else bonus


def _matches(text: str, terms: tuple[str, ...]) -> list[_Match]:
    """The likeliest mishearings. Words that already spell a term are left alone."""
    spans = list(dict.fromkeys(_spans(text, _most_words(terms) + _EXTRA_WORDS)))
    likeness = _likeness([text[start:end] for start, end in spans], terms)
    matches = [
        _Match(float(row[term]), start, end, terms[term])
        for (start, end), row in zip(spans, likeness, strict=True)
        for term in np.flatnonzero(row >= _LEAST_LIKENESS)
    ]
    right = [match for match in matches if _is_spelled(text, match)]
    doubtful: list[_Match] = []
    for match in sorted(matches, reverse=True):
        if len(doubtful) == _MOST_TRIALS:
            break
        rivals = right + [other for other in doubtful if other.term == match.term]
        if not any(_overlap(match, rival) for rival in rivals):
            doubtful.append(match)
    return [
        # Whisper's capital is kept: it may begin a sentence.
        m._replace(term=_capitalised(m.term)) if text[m.start].isupper() else m
        for m in doubtful
    ]


def _is_spelled(text: str, match: _Match) -> bool:
    """A term may go on past the match, as "C++" and "Macy's" do."""
    forms = match.term, _capitalised(match.term)
    return text.startswith(forms, match.start) and match.end <= match.start + len(match.term)


def _likeness(heard: Sequence[str], terms: Sequence[str]) -> NDArray[np.float32]:
    """From 0 to 1, half by spelling and half by sound: [heard, terms]."""
    by_spelling, by_sound = (
        process.cdist(
            [_keys(text)[kind] for text in heard],
            [_keys(term)[kind] for term in terms],
            scorer=distance.Indel.normalized_similarity,
        )
        for kind in (0, 1)
    )
    likeness: NDArray[np.float32] = (by_spelling + by_sound) / 2
    return likeness


@lru_cache(maxsize=4 * MAX_TERMS)
def _keys(text: str) -> tuple[str, str]:
    """Its letters, and a rough sound for those that are Latin."""
    letters = letters_of(text)
    sound = letters_of(unicodedata.normalize("NFKD", letters)).replace("ph", "f")
    return letters, re.sub(r"(.)\1+", r"\1", sound.translate(_SOUNDS))


@lru_cache(maxsize=2)
def _most_words(terms: tuple[str, ...]) -> int:
    return max(len(split_words(term)) for term in terms)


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
