import math

import pytest

from edged.backends.cpu import best_ops
from edged.backends.native import NativeBackend
from edged.jobs import Job
from edged.whisper.lexicon import Lexicon
from edged.whisper.runner import Runner
from edged.whisper.transcriber import Transcriber
from tests.recordings import TEXTS, samples_of, words

FIRST, *REST = words(TEXTS["door"])
SPLIT_VOTE = {" And": 0.4, f" {FIRST.title()}": 0.3, f" {FIRST}": 0.3}


def opening_with(site, probabilities, widths=(1, 4, 16)):
    """A real engine, but for its odds on the first word."""
    ops, lexicon = best_ops(), Lexicon(site.weights)
    backend = NativeBackend(site, ops, Runner(ops.device), widths, lambda: None)
    feed = backend.feed

    def undecided(tokens, positions):
        logits = feed(tokens, positions)
        for spelling, probability in probabilities.items():
            (token,) = lexicon.tokens_of(spelling)
            logits[:, positions == lexicon.prompt_length - 1, token] = 100 + math.log(probability)
        return logits

    backend.feed = undecided
    return Transcriber(backend, lexicon, lambda: None)


@pytest.mark.parametrize("widths", [(1,), (1, 4, 16)])
def test_a_word_whose_spellings_split_the_vote_wins_a_final(site, widths):
    transcriber = opening_with(site, SPLIT_VOTE, widths)
    door = samples_of("door")
    jobs = [Job(samples_of("story")), Job(door), Job(door, partial=True)]
    _, final, partial = transcriber.transcribe(jobs)
    assert words(partial.text)[0] == "and"
    assert words(final.text) == [FIRST, *REST]


def test_a_symbol_that_whisper_suppresses_is_no_rival(site):
    transcriber = opening_with(site, {" [": 0.6, f" {FIRST.title()}": 0.2, " And": 0.2})
    assert "[" not in transcriber.transcribe([Job(samples_of("door"))])[0].text
