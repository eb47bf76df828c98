import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.speech.stabiliser import Stabiliser


def follow(*guesses):
    stabiliser = Stabiliser()
    return [stabiliser.update(guess) for guess in guesses]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.text("ab ,\ufffd门。", max_size=12), max_size=8))
def test_stable_only_grows(guesses):
    before = ""
    for text, stable in follow(*guesses):
        assert text.startswith(stable) and stable.startswith(before) and "\ufffd" not in text
        before = stable


def test_words_settle_when_two_guesses_agree_whatever_their_punctuation():
    assert follow("please open the.", "Please, open the fr", "Please open the front door.") == [
        ("please open the.", ""),
        ("Please, open the fr", "Please, open"),
        ("Please, open the front door.", "Please, open the"),
    ]


def test_a_changed_beginning_neither_repeats_nor_drops_a_word():
    *_, (text, _) = follow(
        "Ice cream is cold", "Ice cream is cold and", "I do scream is cold and wet"
    )
    assert text == "Ice cream is cold and wet"


@pytest.mark.parametrize(
    "sentence", ["请把前门打开、然后关灯。", "ドアを開けてください", "กรุณาเปิดประตูหน้า"]
)
def test_unspaced_scripts_settle_too(sentence):
    *_, (text, stable) = follow(sentence[:5], sentence[:8], sentence)
    assert text == sentence and len(stable) >= 5
