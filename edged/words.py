"""What counts as a word, in any script, and how texts are compared."""

import re
from collections.abc import Iterable
from itertools import takewhile
from operator import eq

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han are written without spaces: each character is a
# word, with the marks that combine with it.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]\W*?(?=[\w\s]|$)|[^\s{_UNSPACED}]+)")


def split_words(text: str) -> list[str]:
    """Each with its punctuation and the space before it, so that they join to `text.rstrip()`."""
    return _WORD.findall(text)


def letters_of(text: str) -> str:
    """What is left to compare when case, spaces and punctuation do not matter."""
    return re.sub(r"\W", "", text).casefold()


def shared_length(first: Iterable[object], second: Iterable[object]) -> int:
    """Of their common beginning."""
    return sum(takewhile(bool, map(eq, first, second)))
