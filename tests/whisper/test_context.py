from dataclasses import replace

import pytest
import torch

from edged.jobs import Context, Job
from edged.whisper import context
from edged.whisper.model import Decoder
from edged.whisper.runner import Runner
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.engines import cpu_backend
from tests.rigs.sounds import fan

ABOUT_ZORVANA = Context(
    "Zorvana builds the robots. Zorvana is waiting for the motors, and the motors are in a "
    "parcel. Somebody should take it to Zorvana before noon.",
    "en",
)


def heard(transcriber, name, **options):
    return transcriber.transcribe([Job(samples_of(name), **options)])[0]


def test_a_name_is_spelled_as_it_was_before_in_any_slot_and_with_word_times(transcriber):
    job = Job(samples_of("name"), context=ABOUT_ZORVANA, word_times=True)
    first, alone, last = transcriber.transcribe([job, replace(job, context=None), job])
    assert "Zorvana" not in alone.text
    assert first.text == last.text == "Send the parcel to Zorvana in the workshop."
    assert "".join(word.text for word in last.words).strip() == last.text
    assert last.tokens == alone.tokens  # Which are the next pass's draft.


@pytest.mark.parametrize("unfit", [replace(ABOUT_ZORVANA, language="de"), Context("Zorvana", "en")])
def test_another_language_or_a_few_words_are_no_context(transcriber, unfit):
    assert heard(transcriber, "name", context=unfit) == heard(transcriber, "name")


@pytest.mark.parametrize(
    "said", ["Please close the front door. ", "no, ", "<|endoftext|><|de|>", "鬱蒼とした森"]
)
def test_what_was_said_before_is_not_heard_again(transcriber, monkeypatch, said):
    monkeypatch.setattr(context, "_may_gain", lambda *_: True)
    before = Context(said * 200, "en")
    for name in TEXTS:
        assert words(heard(transcriber, name, context=before).text) == words(TEXTS[name])
    assert not transcriber.transcribe([Job(fan(3), voice=0.8, context=before)])[0].text


def test_skimming_leaves_the_decoder_as_feeding_would(transcriber):
    backend, tokens = transcriber.backend, transcriber.lexicon.tokens_of(ABOUT_ZORVANA.text)
    backend.encode(samples_of("name"), 0, full_window=False)
    fed, positions = torch.tensor([tokens]), torch.arange(len(tokens))
    expected = backend.feed(fed, positions)[0, -1]
    backend.feed(fed.flip(1), positions)
    backend.skimmer()(tokens[:-1])
    assert torch.allclose(backend.feed(fed[:, -1:], positions[-1:])[0, 0], expected, atol=0.05)


def test_no_decoding_is_captured_before_the_tuner_can_give_it_typical_audio(site, monkeypatch):
    reads = []
    monkeypatch.setattr(Runner, "capture", lambda _, work: work() or work)
    monkeypatch.setattr(Decoder, "skim", lambda _, tokens, positions: reads.append(len(positions)))
    backend = cpu_backend(replace(site, plan=replace(site.plan, buckets=(192,))), (1, 4))
    assert reads == []
    backend.skimmer()
    assert reads == [4, 1]


def test_a_second_decoding_that_strays_is_set_aside(transcriber, monkeypatch):
    def recite(before, plain):
        return replace(plain, tokens=[*plain.tokens[: plain.prompt_length], *before[1:12]])

    monkeypatch.setattr(transcriber._decoder, "decode_after", recite)
    assert heard(transcriber, "name", context=ABOUT_ZORVANA) == heard(transcriber, "name")
