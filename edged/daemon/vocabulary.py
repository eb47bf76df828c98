"""The terms in use. A change outlasts restarts, but gives way to an edit of the settings."""

import logging

from edged.config import Settings
from edged.daemon.stored import Stored, load, save
from edged.errors import EdgedError
from edged.protocol import Error, SetVocabulary, Vocabulary
from edged.terms import clean_terms

_log = logging.getLogger(__name__)


class _Changed(Stored, frozen=True):
    in_place_of: tuple[str, ...]
    """The settings' list at the time."""
    terms: tuple[str, ...]


class LiveVocabulary:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.state_folder / "vocabulary.json"
        self._configured = self._terms = settings.vocabulary
        self._warning = ""
        try:
            changed = load(self._path, _Changed)
            if changed and changed.in_place_of == self._configured:
                self._terms = clean_terms(changed.terms)
            elif changed:
                _log.info("The vocabulary setting has changed, and replaces %s", self._path)
        except EdgedError as error:
            self._warning = f"{error}, so the settings' vocabulary is in use. Set it again."
            _log.warning("%s", self._warning)

    def terms(self) -> tuple[str, ...]:
        return self._terms

    def report(self) -> Vocabulary:
        return Vocabulary(terms=self._terms, warning=self._warning)

    def change(self, request: SetVocabulary) -> Vocabulary | Error:
        try:
            start = self._terms if request.terms is None else clean_terms(request.terms)
            removed = {term.casefold() for term in clean_terms(request.remove)}
            kept = [term for term in start if term.casefold() not in removed]
            self._terms = clean_terms([*kept, *request.add])
        except EdgedError as error:
            return Error(code="terms", message=str(error))
        self._warning = save(self._path, _Changed(1, self._configured, self._terms))
        return self.report()
