"""Real engines, set up as no user's is."""

import math

import torch

from edged.backends.cpu import best_ops
from edged.backends.native import NativeBackend
from edged.whisper.lexicon import Lexicon
from edged.whisper.runner import Runner
from edged.whisper.transcriber import Transcriber
from tests.recordings import TEXTS, words

_DOOR_OPENING = words(TEXTS["door"])[0]
SPLIT_VOTE = {" And": 0.4, f" {_DOOR_OPENING.title()}": 0.3, f" {_DOOR_OPENING}": 0.3}
"""For the recording "door": the wrong word leads, but the right one's spellings are likelier."""


def cpu_backend(site, widths):
    ops = best_ops()
    return NativeBackend(site, ops, Runner(ops.device), widths, lambda: None)


def opening_with(probabilities, site, backend):
    """A transcriber with these odds on the first word."""
    lexicon, feed = Lexicon(site.weights), backend.feed

    def undecided(tokens, positions):
        logits = feed(tokens, positions)
        is_first = positions == lexicon.prompt_length - 1
        for spelling, probability in probabilities.items():
            (token,) = lexicon.tokens_of(spelling)
            odds = 100 + math.log(probability)
            logits[:, :, token] = torch.where(is_first, odds, logits[:, :, token])
        return logits

    backend.feed = undecided
    return Transcriber(backend, lexicon, lambda: None)
