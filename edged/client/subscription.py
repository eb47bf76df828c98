"""Events from one daemon or many. Only the waiting differs between `for` and `async for`."""

import logging
import time
from collections import deque
from contextlib import suppress

import msgspec
import zmq

from edged.client.address import Address, Local
from edged.client.calls import TIMEOUT_SECONDS, Call, wait, wait_async
from edged.client.recovery import Recovery
from edged.errors import EdgedError
from edged.protocol import VERSION, Event, Replay, Replayed

# Five heartbeats. A link can die without closing, and a daemon can come back somewhere else.
_SILENCE_SECONDS = 5
_RETRY_SECONDS = 0.5
_TRIES = 10
_WAKE_SECONDS = 0.25
_EVENTS_PER_TURN = 100
# JSON has no infinity.
_FOR_EVER_SECONDS = 1e10

_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_log = logging.getLogger(__name__)


class _Feed:
    """One daemon. Nothing here blocks."""

    def __init__(self, address: Address, owed_from: float) -> None:
        self._address = address
        # The daemon counts ages from when a request reaches it. Over a network that is later than
        # we sent it, by at most the timeout, and a final in between must not be taken for old.
        self._owed_from = owed_from - (0 if isinstance(address, Local) else TIMEOUT_SECONDS)
        self._recovery = Recovery()
        self._subscriber = self._connect()
        self._heard_at = self._next_try = time.monotonic()
        self._is_silent = False
        self._has_heard_since_try = False
        self._failed_tries = 0
        self._fetch: tuple[Replay, Call] | None = None

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        return [self._subscriber, *(self._fetch[1].sockets if self._fetch else ())]

    def take(self) -> list[Event]:
        now = time.monotonic()
        events = self._finish_fetch(now)
        for _ in range(_EVENTS_PER_TURN):
            if not self._subscriber.poll(0):
                break
            self._heard_at, self._is_silent, self._has_heard_since_try = now, False, True
            # Types that a later daemon adds fail to decode, and are ignored as the protocol asks.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                event = _DECODER.decode(self._subscriber.recv_multipart()[-1])
                if event.v == VERSION:
                    events += self._recovery.accept(event)
        if now - self._heard_at > _SILENCE_SECONDS:
            self._reconnect(now)
        if self._fetch is None and now >= self._next_try:
            self._start_fetch()
        return events

    def close(self) -> None:
        self._subscriber.close()
        if self._fetch:
            self._fetch[1].close()
            self._fetch = None

    def _connect(self) -> zmq.Socket[bytes]:
        subscriber: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        subscriber.linger = 0
        subscriber.subscribe(b"")
        try:
            self._address.connect(subscriber, "events")
        except BaseException:
            subscriber.close()
            raise
        return subscriber

    def _reconnect(self, now: float) -> None:
        if not self._is_silent:
            _log.warning("Nothing is coming from edged at %s. Still trying.", self._address)
        self._heard_at, self._is_silent = now, True
        # One daemon's trouble must not end a fleet's subscription.
        with suppress(EdgedError):
            stale, self._subscriber = self._subscriber, self._connect()
            stale.close()

    def _start_fetch(self) -> None:
        now = time.monotonic()
        if request := self._recovery.wanted(now - self._owed_from):
            self._next_try = now + _RETRY_SECONDS
            with suppress(EdgedError):
                self._fetch = request, Call(self._address, request)

    def _finish_fetch(self, now: float) -> list[Event]:
        if self._fetch is None:
            return []
        request, call = self._fetch
        if not call.is_over and now < self._next_try + TIMEOUT_SECONDS:
            return []
        self._fetch = None
        try:
            reply = call.reply(Replayed)
        except EdgedError:
            # While the daemon is away its history may still be there, so only these tries count.
            self._failed_tries += self._has_heard_since_try
            self._has_heard_since_try = False
            if self._failed_tries < _TRIES:
                return []
            self._failed_tries = 0
            return self._recovery.give_up(request)
        finally:
            call.close()
        self._failed_tries, self._next_try = 0, now
        return self._recovery.fill(request, reply)


class Subscription:
    """Endless, and for one thread at a time. Leaving a loop over it loses nothing."""

    def __init__(self, addresses: tuple[Address, ...], since_seconds: float) -> None:
        owed_from = time.monotonic() - since_seconds
        self._feeds = [_Feed(address, owed_from) for address in dict.fromkeys(addresses)]
        self._ready: deque[Event] = deque()

    def receive(self, timeout: float) -> Event | None:
        """The next event, or None after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not self._collect():
            if (left := deadline - time.monotonic()) <= 0:
                return None
            wait(self._sockets(), min(left, _WAKE_SECONDS))
        return self._ready.popleft()

    def __iter__(self) -> "Subscription":
        return self

    def __next__(self) -> Event:
        while not self._collect():
            wait(self._sockets(), _WAKE_SECONDS)
        return self._ready.popleft()

    def __aiter__(self) -> "Subscription":
        return self

    async def __anext__(self) -> Event:
        while not self._collect():
            await wait_async(self._sockets(), _WAKE_SECONDS)
        return self._ready.popleft()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()

    def _collect(self) -> bool:
        if not self._ready:
            self._ready.extend(event for feed in self._feeds for event in feed.take())
        return bool(self._ready)

    def _sockets(self) -> list[zmq.Socket[bytes]]:
        return [socket for feed in self._feeds for socket in feed.sockets]


def subscribe(*addresses: Address, since_seconds: float = 0) -> Subscription:
    """Each final from `since_seconds` ago onwards, once and in order, or a `Gap` in its place.

    With no address, this machine's daemon. It need not be running yet.
    """
    if not since_seconds >= 0:
        raise ValueError("since_seconds must not be negative")
    return Subscription(addresses or (Local(),), min(since_seconds, _FOR_EVER_SECONDS))
