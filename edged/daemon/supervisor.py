"""The daemon's main process: joins the sources, the engine and the sockets, and stops them."""

import asyncio
import ctypes
import logging
import os
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import closing
from importlib.util import find_spec
from itertools import count
from typing import Any

from edged.audio.messages import CAPTURE_MODULE
from edged.config import Settings
from edged.daemon.board import Board
from edged.daemon.child import resident_mib
from edged.daemon.history import History
from edged.daemon.link import WORKER_MODULE, EngineLink
from edged.daemon.muting import Muting
from edged.daemon.publisher import Publisher
from edged.daemon.requests import Requests
from edged.daemon.scheduler import Kind
from edged.daemon.service import Service
from edged.daemon.sockets import Sockets, open_sockets
from edged.daemon.source import Source
from edged.daemon.tasks import running
from edged.daemon.vocabulary import LiveVocabulary
from edged.errors import EdgedError
from edged.protocol import Heartbeat, Pulse, State, Status

# The unit's TimeoutStopSec must be longer.
_DRAIN_SECONDS = 20
_BEATS_PER_TIDY = 10

_libc = ctypes.CDLL(None)
_log = logging.getLogger(__name__)


async def serve(
    settings: Settings, worker_module: str = WORKER_MODULE, capture_module: str = CAPTURE_MODULE
) -> None:
    """Until SIGTERM or SIGINT."""
    with open_sockets(settings) as sockets, closing(History(settings)) as history:
        engine = EngineLink(settings, worker_module)
        await _Supervisor(settings, sockets, history, engine, capture_module).run()


async def _wyoming(
    settings: Settings, engine: EngineLink, vocabulary: Callable[[], tuple[str, ...]]
) -> None:
    if not find_spec("wyoming"):
        raise EdgedError(
            "Wyoming needs the wyoming package. Install the extra: pip install 'edged[wyoming]'."
        )
    from edged.daemon.wyoming.server import serve_wyoming

    await serve_wyoming(settings, engine, vocabulary)


class _Supervisor:
    def __init__(
        self,
        settings: Settings,
        sockets: Sockets,
        history: History,
        engine: EngineLink,
        capture_module: str,
    ) -> None:
        self._began = time.monotonic()
        self._settings = settings
        self._service = Service()
        self._sockets = sockets
        self._history = history
        self._engine = engine
        self._board = Board()
        self._publisher = Publisher(history, sockets.broadcast)
        self._vocabulary = LiveVocabulary(settings)
        self._sources = [
            Source(name, settings, engine, self._publisher, self._vocabulary.terms, capture_module)
            for name in settings.sources
        ]
        self._muting = Muting(settings, self._sources)
        self._requests = Requests(
            settings, engine, history, self._publisher, self._muting, self._vocabulary, self._status
        )
        self._signalled = asyncio.Event()
        self._announced = False
        engine.on_change = self._describe
        for source in self._sources:
            source.on_change = self._describe

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._signalled.set)
        parts: list[Coroutine[Any, Any, None]] = []
        if self._settings.metrics:
            parts += [self._metrics(self._settings.metrics)]
        if self._settings.wyoming:
            parts += [_wyoming(self._settings, self._engine, self._vocabulary.terms)]
        parts += [self._engine.run(), self._beat(), self._board.run()]
        parts += [self._requests.serve(door, socket) for door, socket in self._sockets.answering]
        with closing(self._requests):
            async with running(*parts, *(source.run() for source in self._sources)) as tasks:
                await self._signalled.wait()
                await self._drain(tasks[len(parts) :])

    async def _metrics(self, address: str) -> None:
        from edged.daemon.metrics import Metrics

        metrics = Metrics(address, self._status)
        self._engine.on_batch = metrics.observe_batch
        for source in self._sources:
            source.utterances.on_latency = metrics.latency_observer(source.name)
        await metrics.run()

    async def _drain(self, capturing: list[asyncio.Task[None]]) -> None:
        """Finishes what has been said, unless a second signal comes."""
        _log.info("Stopping")
        self._signalled.clear()
        self._service.stopping()
        for source in self._sources:
            source.stop()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._engine.loaded.is_set() and not self._signalled.is_set():
            is_done = all(task.done() for task in capturing) and not self._engine.has_finals
            if is_done or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.02)
        for source in self._sources:
            source.utterances.interrupt()
        self._engine.abandon(Kind.FINAL, "shutdown")
        self._heartbeat()

    async def _beat(self) -> None:
        # This shares the loop with everything else, so the watchdog starves when anything blocks.
        for beat in count(1):
            self._service.beat(is_starting=not self._announced)
            self._heartbeat()
            if beat % _BEATS_PER_TIDY == 0:
                self._history.tidy()
                self._muting.tidy()
                # glibc would keep the pages that a backlog once took, and the GPU shares them.
                _libc.malloc_trim(0)
            self._describe()
            await asyncio.sleep(1)

    def _heartbeat(self) -> None:
        latest = self._history.latest
        # A client may still be owed finals from a source that has left the settings.
        pulses = {name: Pulse("removed", seq) for name, seq in latest.items()}
        for source in self._sources:
            seq = latest.get(source.name, 0)
            unfinished = tuple(source.utterances.open)
            pulses[source.name] = Pulse(source.state, seq, unfinished, source.is_deaf)
        self._publisher.publish(
            Heartbeat(
                **self._publisher.origin(""),
                state=self._state(),
                epoch=self._history.epoch,
                sources=pulses,
            )
        )

    def _state(self) -> State:
        states = {source.state for source in self._sources}
        if self._engine.state == "starting" or "starting" in states:
            return "starting"
        fault = self._history.status().detail or (self._sources and self._muting.fault)
        is_well = self._engine.state == "ready" and not fault
        return "ready" if is_well and states <= {"listening", "ended"} else "degraded"

    def _describe(self) -> None:
        state, ready = self._state(), self._engine.ready
        engine = self._engine.detail or (f"{ready.model} on {ready.backend}" if ready else "")
        sources = [
            f"{source.name} {source.state}" + (" (muted)" if source.is_deaf else "")
            for source in self._sources
        ]
        self._service.describe("; ".join([f"{state}: {engine}", *sources]))
        if state != "starting" and not self._announced:
            self._announced = True
            self._service.ready()

    def _status(self) -> Status:
        latest = self._history.latest
        return Status(
            state=self._state(),
            host=self._publisher.host,
            run=self._publisher.run,
            pid=os.getpid(),
            uptime_seconds=round(time.monotonic() - self._began, 1),
            engine=self._engine.status(),
            sources=[
                source.status(latest.get(source.name, 0), self._muting.fault)
                for source in self._sources
            ],
            history=self._history.status(),
            board=self._board.status,
            refused_requests=self._requests.refused,
            memory_mib=resident_mib(),
        )
