from dataclasses import replace

import numpy as np
import pytest

from edged.backends.loading import load_transcriber
from edged.build.checkpoint import Checkpoint
from edged.errors import EdgedError
from edged.jobs import MAX_JOB_SAMPLES, Job
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.lexicon import Lexicon
from edged.whisper.transcriber import Transcriber
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.engines import cpu_backend


def transcribe(transcriber, samples, **options):
    return transcriber.transcribe([Job(samples, **options)])[0]


@pytest.mark.parametrize("name", ["door", "weather", "story"])
def test_hears_the_words_with_cached_padding(transcriber, name):
    transcript = transcribe(transcriber, samples_of(name))
    assert words(transcript.text) == words(TEXTS[name])
    assert (transcript.language, transcript.retried) == ("en", False)
    assert 0.5 < transcript.confidence <= 1


def test_a_batch_keeps_its_utterances_and_languages_apart(transcriber):
    names = ["story", "door", "weather"]
    jobs = [Job(samples_of(name)) for name in names]
    *english, german = transcriber.transcribe([*jobs, Job(samples_of("door"), ("de",))])
    assert [words(t.text) for t in english] == [words(TEXTS[name]) for name in names]
    assert german.language == "de"


def test_a_batch_leaves_out_what_is_finished(site):
    transcriber = load_transcriber(site)
    feed, fed = transcriber.backend.feed, []
    transcriber.backend.feed = lambda tokens, at: fed.append(len(tokens)) or feed(tokens, at)
    heard = transcriber.transcribe([Job(samples_of(n), partial=True) for n in ("door", "story")])
    assert sum(fed) == sum(transcriber.lexicon.prompt_length + len(t.tokens) for t in heard)


@pytest.mark.parametrize("widths", [(1, 4, 8), (1, 64)])
def test_no_draft_changes_the_result(site, widths):
    transcriber = Transcriber(cpu_backend(site, widths), Lexicon(site.weights), lambda: None)
    samples = samples_of("story")
    plain = transcribe(transcriber, samples)
    tokens = plain.tokens
    drafts = [tokens, tokens[:12], (*tokens[:9], 1000, *tokens[10:]), tokens * 20]
    drafts = [replace(plain, tokens=draft) for draft in drafts] + [replace(plain, language="fr")]
    for draft in drafts:
        result = transcribe(transcriber, samples, draft=draft)
        assert (result.tokens, result.language) == (tokens, "en")
        assert result.confidence == pytest.approx(plain.confidence, abs=1e-3)


@pytest.mark.parametrize(
    ("lost", "added", "most_passes"), [(0, (), 1), (1, (), 5), (0, (1000,), 3), (1, (1000,), 5)]
)
def test_a_correct_draft_takes_one_pass_and_a_slip_a_few_more(site, lost, added, most_passes):
    transcriber = load_transcriber(site)
    plain = transcribe(transcriber, samples_of("story"))
    draft = replace(plain, tokens=(*plain.tokens[:3], *added, *plain.tokens[3 + lost :]))
    feed, passes = transcriber.backend.feed, []
    transcriber.backend.feed = lambda *fed: passes.append(fed) or feed(*fed)
    assert transcribe(transcriber, samples_of("story"), draft=draft).tokens == plain.tokens
    assert 1 <= len(passes) <= most_passes


@pytest.mark.parametrize(
    ("lead", "third", "language"), [(0.1, 99.9, "en"), (0.2, 0, "en"), (0.5, 99.9, "de")]
)
def test_the_words_decide_between_tied_languages(site, lead, third, language):
    transcriber = load_transcriber(site)
    feed, languages = transcriber.backend.feed, transcriber.lexicon.languages

    def undecided(tokens, positions):
        logits = feed(tokens, positions)
        if positions[0] == 0:
            for code, logit in ("de", 100 + lead), ("en", 100), ("fr", third):
                logits[0, 0, languages[code]] = logit
        return logits

    transcriber.backend.feed = undecided
    assert transcribe(transcriber, samples_of("door")).language == language


def test_an_allow_list_bounds_the_language(transcriber):
    assert transcribe(transcriber, samples_of("door"), languages=("de", "en")).language == "en"
    assert transcribe(transcriber, samples_of("door"), languages=("de", "fr")).language != "en"
    with pytest.raises(EdgedError, match="no language 'xx'"):
        transcribe(transcriber, samples_of("door"), languages=("xx",))


def test_the_usual_language_settles_a_doubt_and_yields_to_a_sentence(transcriber):
    for usual in ("es", "it"):  # "No" is a word of both.
        no = transcribe(transcriber, samples_of("no"), languages=("es", "it"), usual_language=usual)
        assert no.language == usual
    door = transcribe(transcriber, samples_of("door"), usual_language="de")
    assert (door.language, door.language_is_sure) == ("en", True)
    barred = transcribe(transcriber, samples_of("door"), languages=("de",), usual_language="en")
    assert barred.language == "de"


def test_translates_into_english_and_names_the_language_that_was_spoken(transcriber):
    jobs = [Job(samples_of("german"), translate=translate) for translate in (False, True)]
    plain, translated = transcriber.transcribe(jobs)
    assert plain.language == translated.language == "de"
    assert "und" in words(plain.text) and "garden" in words(translated.text)


def test_a_cut_down_decoder_is_known_not_to_translate():
    checkpoint = Checkpoint("tiny", print)
    whole = checkpoint.dimensions()
    dimensions = replace(whole, decoder_layers=2)
    checkpoint.dimensions = lambda: dimensions
    assert whole.can_translate and not dimensions.can_translate
    assert {layer for layer, _ in checkpoint.alignment_heads()} == {1}


def test_an_unsure_final_is_redone_with_the_full_window_but_a_partial_is_not(transcriber):
    backwards = samples_of("door")[::-1].copy()
    assert transcribe(transcriber, backwards).retried
    assert not transcribe(transcriber, backwards, partial=True).retried


def test_abandoned_work_leaves_no_trace(site):
    patience = [10**9]

    def poll():
        patience[0] -= 1
        if patience[0] < 0:
            raise TimeoutError

    transcriber = load_transcriber(site, poll)
    for patience[0] in (2, 9):  # Within the encoder, then within the decoder.
        with pytest.raises(TimeoutError):
            transcribe(transcriber, samples_of("story"))
        patience[0] = 10**9
        assert words(transcribe(transcriber, samples_of("door")).text) == words(TEXTS["door"])


def test_takes_a_whole_window_and_no_more(transcriber):
    door = samples_of("door")
    window = np.pad(door, (0, MAX_JOB_SAMPLES - len(door)))
    assert words(transcribe(transcriber, window).text) == words(TEXTS["door"])
    with pytest.raises(ValueError, match="longer"):
        transcribe(transcriber, np.pad(window, (0, 1)))


def test_text_never_holds_half_a_character(transcriber):
    lexicon, text = transcriber.lexicon, "鬱蒼とした森を歩く"
    tokens = lexicon.tokens_of(text)
    assert len(tokens) > len(text)
    assert all(text.startswith(lexicon.text_of(tokens[:end])) for end in range(len(tokens)))


def decoded(tokens, seconds):
    hypothesis = Hypothesis([-1], 1, end_token=0, audio_samples=seconds * 16000)
    for token in tokens:
        if not hypothesis.finished:
            hypothesis.add(token, -0.1)
    return hypothesis


def test_a_loop_is_cut_to_one_turn_and_a_spoken_repetition_is_kept():
    looping = decoded([7, 8, *[1, 2, 3] * 100], seconds=20)
    assert (looping.text_tokens, looping.ran_away) == ([7, 8, 1, 2, 3], True)
    no_no_no = decoded([*[1, 2] * 5, 0], seconds=2)
    assert (no_no_no.text_tokens, no_no_no.ran_away) == ([1, 2] * 5, False)


def test_tokens_are_capped_by_the_audio_and_by_the_model():
    assert len(decoded(range(1, 999), seconds=1).text_tokens) < 50
    assert len(decoded(range(1, 999), seconds=30).tokens) <= 446
