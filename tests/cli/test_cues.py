from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len

from edged.cli.cues import Subtitler
from edged.protocol import Word
from edged.words import split_words
from tests.cli.test_formats import final


def spoken(text, at=0.0, pace=0.3, pauses=()):
    """`pauses` are the words after which the speaker rests."""
    words = []
    for word in split_words(text):
        words.append(Word(word, at, at + pace, 1))
        at += pace + (word.strip() in pauses)
    return replace(final(text), start=words[0].start, end=words[-1].end, words=tuple(words))


def cues_of(*finals):
    subtitler = Subtitler()
    return [cue for final in finals for cue in subtitler.cues(final)]


def texts(*finals):
    return [" ".join(cue.lines) for cue in cues_of(*finals)]


def test_cuts_fall_at_sentence_ends_and_pauses():
    parts = [
        "We met Dr. Okafor at the harbour on Monday.",
        "She had brought the charts and a new compass",
        "but nobody could find the key to the boat.",
    ]
    said = spoken(" ".join(parts), pauses=["compass"])
    assert texts(said) == parts
    assert cues_of(said)[2].start == said.words[18].start


def test_a_sentence_too_brief_to_read_shares_a_cue():
    assert texts(spoken("No. No. Leave it where it is.")) == ["No. No. Leave it where it is."]


def test_a_lone_word_stays_for_a_second_and_the_next_waits():
    first, second = cues_of(spoken("Stop."), spoken("Now turn round and come back.", at=0.9))
    assert (first.start, first.end, second.start, second.number) == (0, 1, 1, 2)


@pytest.mark.parametrize(
    "text",
    [
        "a long speech that never once draws breath " * 6,
        "今天早上我们沿着河边走了很久\uff0c看见一位老人在修理他的小船。" * 5,
        "วันนี้เราเดินเล่นริมแม่น้ำกับเพื่อน" * 6,
        "오늘 아침 우리는 강가를 따라 오래 걸었습니다 " * 5,
        "x" * 300,
    ],
    ids=["english", "chinese", "thai", "korean", "unbroken"],
)
def test_without_word_times_any_script_is_wrapped_and_shares_the_time(text):
    cues = cues_of(replace(final(text), start=10, end=30))
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert all(cell_len(line) <= 42 and line[0].isalpha() for line in lines)
    assert all(len(cue.lines) <= 2 and 1 <= cue.end - cue.start <= 7 for cue in cues)
    assert (cues[0].start, cues[-1].end) == (10, 30)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.text("ab.,门 \n\u0301", min_size=1, max_size=60),
            st.sampled_from([0, 0.1, 0.4, 9]),
            st.sampled_from([0, 0, 0.7]),
        ),
        min_size=1,
        max_size=30,
    )
)
def test_whatever_the_times_cues_keep_the_words_and_never_overlap(rows):
    words, at = [], 0
    for text, length, pause in rows:
        words.append(Word(text, at, at + length, 1))
        at += length + pause
    text = "".join(word.text for word in words)
    cues = cues_of(replace(final(text), words=tuple(words)))
    lines = [line for cue in cues for line in cue.lines]
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert all(0 < cell_len(line) <= 42 or line.strip("\u0301 ") == "" for line in lines)
    assert all(len(cue.lines) <= 2 and 0 < cue.end - cue.start <= 7.001 for cue in cues)
    assert all(cue.end <= following.start for cue, following in pairwise(cues))
