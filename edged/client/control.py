"""Muting, push-to-talk and the vocabulary. docs/protocol.md gives the rules."""

import logging
import os
import threading
from collections.abc import Iterable

from edged.client.address import Address
from edged.client.calls import ask, ask_async
from edged.errors import EdgedError
from edged.protocol import (
    HOLD_SECONDS,
    GetVocabulary,
    Held,
    Hold,
    Mute,
    Muted,
    Release,
    SetVocabulary,
    Unmute,
    Vocabulary,
)
from edged.terms import clean_terms

_RENEW_SECONDS = HOLD_SECONDS / 4

_log = logging.getLogger(__name__)


def mute(source: str | None = None, address: Address | None = None) -> Muted:
    """Once this returns, the source is not heard. With no name, none is."""
    return ask(address, Mute(source=source), Muted)


async def mute_async(source: str | None = None, address: Address | None = None) -> Muted:
    return await ask_async(address, Mute(source=source), Muted)


def unmute(source: str | None = None, address: Address | None = None) -> Muted:
    return ask(address, Unmute(source=source), Muted)


async def unmute_async(source: str | None = None, address: Address | None = None) -> Muted:
    return await ask_async(address, Unmute(source=source), Muted)


def get_vocabulary(address: Address | None = None) -> Vocabulary:
    return ask(address, GetVocabulary(), Vocabulary)


async def get_vocabulary_async(address: Address | None = None) -> Vocabulary:
    return await ask_async(address, GetVocabulary(), Vocabulary)


def set_vocabulary(
    terms: Iterable[str] | None = None,
    address: Address | None = None,
    *,
    add: Iterable[str] = (),
    remove: Iterable[str] = (),
) -> Vocabulary:
    """Replaces the list with `terms`, if they are given, then removes and adds."""
    return ask(address, _change(terms, add, remove), Vocabulary)


async def set_vocabulary_async(
    terms: Iterable[str] | None = None,
    address: Address | None = None,
    *,
    add: Iterable[str] = (),
    remove: Iterable[str] = (),
) -> Vocabulary:
    return await ask_async(address, _change(terms, add, remove), Vocabulary)


def _change(
    terms: Iterable[str] | None, add: Iterable[str], remove: Iterable[str]
) -> SetVocabulary:
    whole = None if terms is None else clean_terms(terms)
    return SetVocabulary(terms=whole, add=clean_terms(add), remove=clean_terms(remove))


class PushToTalk:
    """One press of the button, for `with` or `async with`. A thread renews the hold."""

    def __init__(self, source: str | None, address: Address | None) -> None:
        self._address = address
        self._hold = Hold(source=source, holder=os.urandom(8).hex())
        self._is_over = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Held:
        held = ask(self._address, self._hold, Held)
        self._renewing.start()
        return held

    async def __aenter__(self) -> Held:
        held = await ask_async(self._address, self._hold, Held)
        self._renewing.start()
        return held

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        # A renewal that overtook the release would open the microphone again.
        self._renewing.join()
        ask(self._address, Release(holder=self._hold.holder), Held)

    async def __aexit__(self, *_: object) -> None:
        import asyncio  # `edged status` can do without it.

        # Here too, since a cancelled task may never reach the thread.
        self._is_over.set()
        await asyncio.to_thread(self.__exit__)

    def _renew(self) -> None:
        has_failed = False
        while not self._is_over.wait(_RENEW_SECONDS):
            try:
                ask(self._address, self._hold, Held)
                has_failed = False
            except EdgedError as error:
                if not has_failed:
                    _log.warning("The microphone may have closed. %s", error)
                has_failed = True


def push_to_talk(source: str | None = None, address: Address | None = None) -> PushToTalk:
    """A muted or `push_to_talk` source is heard during the block. Leaving ends the utterance.

    With no name: the `push_to_talk` sources, or all if there are none.
    """
    return PushToTalk(source, address)
