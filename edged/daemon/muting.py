"""Decides which sources are deaf: the stored mutes, push-to-talk, and who holds the button."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from edged.config import Settings
from edged.daemon.source import Source
from edged.daemon.stored import Stored, load, save
from edged.errors import EdgedError
from edged.protocol import (
    HOLD_SECONDS,
    MAX_HOLDERS,
    Error,
    Held,
    Hold,
    Mute,
    Muted,
    Release,
    Unmute,
)

_log = logging.getLogger(__name__)


class _Mutes(Stored, frozen=True):
    muted: frozenset[str]


@dataclass(frozen=True)
class _Lease:
    sources: tuple[str, ...]
    lapse: asyncio.TimerHandle


class Muting:
    def __init__(self, settings: Settings, sources: Sequence[Source]) -> None:
        self._path = settings.state_folder / "muted.json"
        self._sources = {source.name: source for source in sources}
        self._push_to_talk = tuple(
            name for name, source in settings.sources.items() if source.push_to_talk
        )
        self._leases: dict[str, _Lease] = {}
        self._is_unsaved = False
        self.fault = ""
        """Why the store cannot be trusted."""
        try:
            stored = load(self._path, _Mutes)
            # This keeps names that have left the settings, so that they come back muted.
            self._muted = stored.muted if stored else frozenset()
        except EdgedError as error:
            self._muted = frozenset(self._sources)
            self.fault = f"{error}, so every source is muted. Run `edged unmute` or `edged mute`."
            _log.error("%s", self.fault)
        if muted := self._report().sources:
            _log.warning("Muted until `edged unmute`: %s", ", ".join(muted))
        self._apply()

    def answer(self, request: Mute | Unmute | Hold | Release) -> Muted | Held | Error:
        if isinstance(request, Release):
            self._lease(request.holder, ())
            return Held(sources=())
        if not self._sources:
            return Error(code="source", message="This daemon has no microphone. Give it --input.")
        if request.source is not None and request.source not in self._sources:
            names = ", ".join(self._sources)
            message = f"No source is named {request.source!r}. Use one of: {names}."
            return Error(code="source", message=message)
        named = tuple(self._sources) if request.source is None else (request.source,)
        if isinstance(request, Hold):
            is_default = request.source is None and self._push_to_talk
            return self._hold(request.holder, self._push_to_talk if is_default else named)
        change = self._muted.union if isinstance(request, Mute) else self._muted.difference
        self._muted = change(named)
        self._apply()
        self._save()
        report = self._report()
        _log.info("Muted now: %s", ", ".join(report.sources) or "nothing")
        return report

    def tidy(self) -> None:
        """Tries again to store what could not be."""
        if self._is_unsaved:
            self._save()

    def _report(self) -> Muted:
        muted = tuple(name for name in self._sources if name in self._muted)
        return Muted(sources=muted, warning=self.fault)

    def _save(self) -> None:
        before, self.fault = self.fault, save(self._path, _Mutes(1, self._muted))
        self._is_unsaved = bool(self.fault)
        if self.fault and self.fault != before:
            _log.error("%s", self.fault)

    def _hold(self, holder: str, names: tuple[str, ...]) -> Held | Error:
        if holder not in self._leases and len(self._leases) >= MAX_HOLDERS:
            return Error(code="busy", message="Too many clients hold the button. Try again.")
        self._lease(holder, names)
        return Held(sources=names)

    def _lease(self, holder: str, names: tuple[str, ...]) -> None:
        if earlier := self._leases.pop(holder, None):
            earlier.lapse.cancel()
        if names:
            lapse = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._lease, holder, ())
            self._leases[holder] = _Lease(names, lapse)
        self._apply()

    def _apply(self) -> None:
        held = {name for lease in self._leases.values() for name in lease.sources}
        deaf = self._muted.union(self._push_to_talk) - held
        for name, source in self._sources.items():
            source.set_deaf(name in deaf)
