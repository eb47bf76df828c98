import pytest

from edged.jobs import Job
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.engines import SPLIT_VOTE, cpu_backend, opening_with


@pytest.mark.parametrize("widths", [(1,), (1, 4, 16)])
def test_a_word_whose_spellings_split_the_vote_wins_a_final(site, widths):
    transcriber = opening_with(SPLIT_VOTE, site, cpu_backend(site, widths))
    door = samples_of("door")
    jobs = [Job(samples_of("story")), Job(door), Job(door, partial=True)]
    _, final, partial = transcriber.transcribe(jobs)
    assert words(partial.text)[0] == "and"
    assert words(final.text) == words(TEXTS["door"])


def test_a_symbol_that_whisper_suppresses_is_no_rival(site):
    odds = {" [": 0.6, f" {TEXTS['door'].split()[0]}": 0.2, " And": 0.2}
    transcriber = opening_with(odds, site, cpu_backend(site, (1, 4, 16)))
    assert "[" not in transcriber.transcribe([Job(samples_of("door"))])[0].text
