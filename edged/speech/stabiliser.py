"""Successive guesses at one utterance in, text that can be shown out. No I/O and no clock."""

from difflib import SequenceMatcher

from edged.words import letters_of, shared_length, split_words


class Stabiliser:
    """A word is stable once two guesses in a row agree on it and it is the last word of neither."""

    def __init__(self) -> None:
        self._stable: list[str] = []
        self._unsure: list[str] = []

    def update(self, guess: str) -> tuple[str, str]:
        """Returns the text to show, and its stable prefix, which later calls will keep."""
        # A guess can stop inside a multi-byte character.
        words = split_words(guess.replace("\ufffd", ""))
        rest = words[self._covered(words) :]
        agreed = shared_length(_keys(self._unsure[:-1]), _keys(rest[:-1]))
        self._stable += rest[:agreed]
        self._unsure = rest[agreed:]
        stable = "".join(self._stable)
        return stable + "".join(self._unsure), stable

    def _covered(self, words: list[str]) -> int:
        """How many of `words` say what is stable already, though perhaps in other words."""
        old, new = _keys(self._stable), _keys(words)
        matches = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()[:-1]
        if not matches:
            return len(old)
        return matches[-1].b + len(old) - matches[-1].a


def _keys(words: list[str]) -> list[str]:
    return [letters_of(word) for word in words]
