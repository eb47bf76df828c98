"""Word times, from where the decoder's alignment heads look."""

from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from edged.jobs import SAMPLE_RATE, Samples
from edged.protocol import Word
from edged.whisper.dimensions import HEAD_SIZE, POSITION_SAMPLES
from edged.whisper.lexicon import Lexicon
from edged.words import split_words

_Floats = NDArray[np.float32]

_SPEECH_RANGE_DB = 20
_PAUSE_POSITIONS = 10


def time_words(
    lexicon: Lexicon,
    tokens: list[int],
    log_probabilities: list[float],
    scores: _Floats,
    samples: Samples,
) -> tuple[Word, ...]:
    """`scores` is [heads, tokens + 1, audio positions]."""
    words = split_words(lexicon.text_of(tokens))
    # In characters. A token may hold several words, or part of one character.
    token_edges = np.array([len(lexicon.text_of(tokens[:n])) for n in range(len(tokens) + 1)])
    word_edges = [0, *accumulate(map(len, words))]
    _, firsts = np.unique(token_edges, return_index=True)
    times = np.interp(word_edges, token_edges[firsts], _first_positions(_affinity(scores))[firsts])
    power = _power(samples, scores.shape[2])

    def timed(text: str, characters: tuple[int, int], positions: tuple[int, int]) -> Word:
        own = (token_edges[:-1] < characters[1]) & (
            np.maximum(token_edges[1:], token_edges[:-1] + 1) > characters[0]
        )
        confidence = float(np.exp(np.mean(np.array(log_probabilities)[own])))
        start, end = (
            min(position * POSITION_SAMPLES, len(samples)) / SAMPLE_RATE
            for position in _audible(power, *positions)
        )
        return Word(text, round(start, 3), round(end, 3), round(confidence, 4))

    return tuple(map(timed, words, pairwise(word_edges), pairwise(map(round, times.tolist()))))


def _affinity(scores: _Floats) -> _Floats:
    """How much each position belongs to each token and not to the others: [tokens, positions]."""
    weights = np.exp((scores - scores.max(axis=2, keepdims=True)) / HEAD_SIZE**0.5)
    weights /= weights.sum(axis=2, keepdims=True)
    weights -= weights.mean(axis=1, keepdims=True)
    weights /= weights.std(axis=1, keepdims=True) + 1e-12
    affinity: _Floats = weights.mean(axis=0)
    return affinity


def _first_positions(affinity: _Floats) -> NDArray[np.int64]:
    """Where each token begins, on the forward-only path that gathers the most affinity."""
    tokens, positions = affinity.shape
    before = np.pad(affinity.cumsum(axis=1), ((0, 0), (1, 0)))
    # gains[t, p] is what a path has if token t begins at p, less that token's affinity before p.
    gains = np.full((tokens, positions + 1), -np.inf)
    gains[0, 0] = 0
    for token in range(1, tokens):
        gains[token] = np.maximum.accumulate(gains[token - 1]) + before[token - 1] - before[token]
    firsts, latest = np.zeros(tokens, np.int64), positions
    for token in reversed(range(tokens)):
        firsts[token] = latest = int(gains[token, : latest + 1].argmax())
    return firsts


def _power(samples: Samples, positions: int) -> _Floats:
    padded = np.pad(samples, (0, positions * POSITION_SAMPLES - len(samples)))
    power: _Floats = np.square(padded).reshape(positions, -1).mean(axis=1)
    return power


def _audible(power: _Floats, start: int, end: int) -> tuple[int, int]:
    """The path gives each pause to a word. This takes it away again."""
    if start == end:
        return start, end
    own = power[start:end]
    loud = np.flatnonzero(own >= own.max() * 10 ** (-_SPEECH_RANGE_DB / 10))
    # Beyond a pause lies the edge of the neighbouring word.
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _PAUSE_POSITIONS) + 1)
    run = max(runs, key=len)
    return start + int(run[0]), start + int(run[-1]) + 1
