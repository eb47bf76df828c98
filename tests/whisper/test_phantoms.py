import numpy as np
import pytest

from edged.config import Settings
from edged.jobs import Job
from edged.speech.pieces import find_utterances
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.phantoms import is_phantom
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.daemon import silence
from tests.rigs.sounds import clicks, fan, howl, in_a_room, music

NOISES = [silence(2), fan(3), clicks(3), music(4), howl(1), howl(2)]


def texts(transcriber, *sounds, **options):
    """What the engine makes of each utterance that the detector finds."""
    audio = in_a_room(*(np.pad(sound, 16000) for sound in sounds), noise=2e-4)
    jobs = [Job(s.samples, voice=s.voice, **options) for s in find_utterances([audio], Settings())]
    return [transcriber.transcribe([job])[0].text for job in jobs]


@pytest.mark.parametrize(
    "options", [{}, {"partial": True}, {"vocabulary": ("Yu", "open the door")}]
)
def test_noises_that_pass_the_detector_give_no_words(transcriber, options):
    heard = [text for noise in NOISES for text in texts(transcriber, noise, **options)]
    assert len(heard) >= 2 and not any(heard)


def test_whisper_alone_does_invent_words_for_them(transcriber):
    assert transcriber.transcribe([Job(fan(1))])[0].text


def test_stock_phrases_survive_when_they_are_spoken(transcriber):
    heard = texts(transcriber, fan(3), *map(samples_of, ["thanks", "no", "stop"]))
    assert [words(text) for text in heard if text] == [["thank", "you"], ["no"] * 3, ["stop"]]


@pytest.mark.parametrize("name", ["thanks", "no", "door"])
def test_clear_words_survive_a_doubtful_detector(transcriber, name):
    doubted, trusted = transcriber.transcribe([Job(samples_of(name), voice=v) for v in (0.9, 1)])
    assert doubted.text == trusted.text != ""


def test_a_doubtful_word_in_a_doubtful_language_is_a_phantom():
    def what(language_probability):
        """turbo's "What?" for a sneeze."""
        return Hypothesis([708, 30], 0, 50257, 16000, [-0.9, -0.47, -0.1], language_probability)

    assert is_phantom(what(0.35), voice=0.94)
    assert not is_phantom(what(1), voice=0.94)


@pytest.mark.parametrize("seconds", [0, 0.5, 3])
def test_room_tone_after_speech_adds_nothing(transcriber, seconds):
    audio = in_a_room(samples_of("story"), silence(seconds), noise=0.003)
    assert words(transcriber.transcribe([Job(audio)])[0].text) == words(TEXTS["story"])
