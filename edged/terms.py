"""The one check of a vocabulary, whether it comes from the settings, a file or a request."""

import unicodedata
from collections.abc import Iterable

from edged.errors import EdgedError
from edged.protocol import MAX_TERM_CHARACTERS, MAX_TERMS


def clean_terms(terms: Iterable[str]) -> tuple[str, ...]:
    """In NFC, with single spaces, and without blanks or repeats. A string is one term."""
    cleaned: dict[str, None] = {}
    for given in dict.fromkeys([terms] if isinstance(terms, str) else terms):
        term = " ".join(given.split())
        # Normalising can take quadratic time, and joins at most four characters into one.
        if len(term) <= 4 * MAX_TERM_CHARACTERS:
            term = unicodedata.normalize("NFC", term)
        if len(term) > MAX_TERM_CHARACTERS:
            raise EdgedError(
                f"The term {term[:20]!r}... is over {MAX_TERM_CHARACTERS} characters. Shorten it."
            )
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in term):
            raise EdgedError(f"The term {term!r} is not plain text. Write it in UTF-8.")
        if term:
            cleaned[term] = None
        if len(cleaned) > MAX_TERMS:
            raise EdgedError(f"A vocabulary holds at most {MAX_TERMS} terms. Remove some.")
    return tuple(cleaned)
