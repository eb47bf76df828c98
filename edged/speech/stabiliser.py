"""Successive guesses at one utterance in, text that can be shown out. No I/O and no clock."""

import re
from difflib import SequenceMatcher
from itertools import takewhile

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han are written without spaces: each character is a
# unit of agreement, with the marks that combine with it.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_UNIT = re.compile(rf"\s*(?:[{_UNSPACED}]\W*?(?=[\w\s]|$)|[^\s{_UNSPACED}]+)")


class Stabiliser:
    """A word is stable once two guesses in a row agree on it and it is the last word of neither."""

    def __init__(self) -> None:
        self._stable: list[str] = []
        self._unsure: list[str] = []

    def update(self, guess: str) -> tuple[str, str]:
        """Returns the text to show, and its stable prefix, which later calls will keep."""
        # A guess can stop inside a multi-byte character.
        units = _UNIT.findall(guess.replace("\ufffd", ""))
        rest = units[self._covered(units) :]
        pairs = zip(self._unsure[:-1], rest[:-1], strict=False)
        agreed = len(list(takewhile(lambda pair: _key(pair[0]) == _key(pair[1]), pairs)))
        self._stable += rest[:agreed]
        self._unsure = rest[agreed:]
        stable = "".join(self._stable)
        return stable + "".join(self._unsure), stable

    def _covered(self, units: list[str]) -> int:
        """How many of `units` say what is stable already, though perhaps in other words."""
        old, new = [_key(unit) for unit in self._stable], [_key(unit) for unit in units]
        matches = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()[:-1]
        if not matches:
            return len(old)
        return matches[-1].b + len(old) - matches[-1].a


def _key(unit: str) -> str:
    return re.sub(r"\W", "", unit).casefold()
