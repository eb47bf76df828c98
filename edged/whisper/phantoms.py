"""Tells speech from the words that Whisper invents for a noise. Pure Python.

Neither witness is enough alone: the detector is fooled by a sneeze, and Whisper is sure of the
rest of "Thank you." once it has begun. But it is never sure how a phantom begins, and
seldom of its language.
"""

import math

from edged.jobs import CERTAIN_VOICE
from edged.whisper.hypothesis import Hypothesis

# Music can reach the one and a baby's cry the other, so more counts for no more.
_STRONGEST_VOICE = 0.995
_SUREST_OPENING = 0.65
_OPENING_WEIGHT = 2.0
# As many tokens as the stock phrases have.
_FREE_TOKENS = 2.2
_LEAST_EVIDENCE = 1.6


def is_phantom(hypothesis: Hypothesis, voice: float) -> bool:
    """`voice` is the speech detector's highest probability."""
    if voice >= CERTAIN_VOICE:
        return False
    probabilities = [math.exp(value) for value in hypothesis.log_probabilities]
    # A loop earns nothing by repeating itself.
    firsts = dict(reversed(list(zip(hypothesis.text_tokens, probabilities, strict=False))))
    length = max(0, sum(firsts.values()) - _FREE_TOKENS)
    opening = _OPENING_WEIGHT * _logit(min(probabilities[0], _SUREST_OPENING))
    language = math.log(hypothesis.language_probability)
    return _logit(min(voice, _STRONGEST_VOICE)) + opening + language + length < _LEAST_EVIDENCE


def _logit(probability: float) -> float:
    probability = min(max(probability, 1e-6), 1 - 1e-6)
    return math.log(probability / (1 - probability))
