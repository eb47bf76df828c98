import numpy as np

from edged.config import Settings
from edged.protocol import Word
from edged.speech.pieces import Cutter, Guess, Piece
from edged.speech.segmenter import Span
from tests.recordings import samples_of
from tests.rigs.daemon import silence

DOOR = samples_of("door")


def test_word_times_get_back_the_pauses_that_were_left_out():
    first = Span(silence(2), start=168000, end=188800, origin=160000, voice=1)
    second = Span(silence(1), start=216000, end=222400, origin=208000, voice=1)
    piece = Piece((first, second))
    heard = [(0.5, 1.0), (1.6, 2.6), (1.9, 2.7), (2.7, 3.2)]
    placed = [piece.place(Word("a", *times, 1)) for times in heard]
    assert [(word.start, word.end) for word in placed] == [
        (10.5, 11.0),
        (11.6, 12.0),
        (13.0, 13.7),
        (13.7, 14.0),
    ]


def test_a_piece_is_held_only_while_a_neighbour_could_join_it():
    cutter = Cutter(Settings())
    assert cutter.feed(np.concatenate([DOOR, silence(1), DOOR, silence(1)])) == []
    (piece,) = cutter.feed(silence(1))
    assert len(piece.spans) == 2 and cutter.finish() == []


def test_guesses_cover_all_so_far_and_the_last_is_the_piece():
    cutter = Cutter(Settings(max_utterance_seconds=6), guesses=True)
    found = cutter.feed(np.concatenate([DOOR, silence(0.8)] * 3)) + cutter.finish()
    one, two, first, three, second = found
    assert [len(guess.piece.spans) for guess in (one, two, three)] == [1, 2, 1]
    assert (two, three) == (Guess(first), Guess(second))
