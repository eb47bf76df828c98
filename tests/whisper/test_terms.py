import pytest

from edged.jobs import Job
from edged.protocol import MAX_TERMS
from tests.recordings import TEXTS, samples_of

NAMED = "Send the parcel to Zorvana in the workshop."


def text_of(transcriber, name, *terms):
    return transcriber.transcribe([Job(samples_of(name), vocabulary=terms)])[0].text


def test_a_listed_name_is_spelled_as_listed_among_many(transcriber):
    assert "Zorvana" not in text_of(transcriber, "name")
    others = [f"part {number}" for number in range(MAX_TERMS - 3)]
    assert text_of(transcriber, "name", *others, "<|en|>", "++", "Zorvana") == NAMED


@pytest.mark.parametrize(
    "term",
    ["open the back door", "reopen", "front drawer", "Please open the front doors now", "门"],
)
def test_a_term_that_was_not_said_is_not_heard(transcriber, term):
    assert text_of(transcriber, "door", term) == TEXTS["door"]


def test_a_spoken_term_is_kept_beside_its_neighbour(transcriber):
    assert text_of(transcriber, "stop", "stop", "stopp") == "Stop."


def test_capitals_are_taken_from_the_list_unless_the_word_is_a_common_one(transcriber):
    name = text_of(transcriber, "name").split()[4]
    assert name.upper() in text_of(transcriber, "name", name.upper())
    assert text_of(transcriber, "door", "DOOR", "door.") == TEXTS["door"]


def test_each_job_of_a_batch_is_judged_by_its_own_audio(transcriber):
    names = ["weather", "name", "door"]
    jobs = [Job(samples_of(name), vocabulary=("Zorvana", "wether")) for name in names]
    heard = [transcript.text for transcript in transcriber.transcribe(jobs)]
    assert heard == [TEXTS["weather"], NAMED, TEXTS["door"]]
