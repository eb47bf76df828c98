"""Prometheus metrics. All but the two histograms are read from the status at each scrape."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import get_args
from wsgiref.simple_server import WSGIRequestHandler

from prometheus_client import CollectorRegistry, Histogram, Metric, start_http_server
from prometheus_client.registry import Collector

from edged.daemon.scheduler import Kind
from edged.endpoints import host_and_port
from edged.errors import EdgedError, first_line
from edged.protocol import BoardStatus, EngineStatus, SourceStatus, State, Status

MAX_SCRAPERS = 16

_PATIENCE_SECONDS = 5
_LATENCY_BUCKETS = (0.1, 0.25, 0.5, 0.55, 0.6, 0.7, 0.8, 1, 1.5, 2.5, 5, 10, 30)
_PASS_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_MIB = 2**20

_Row = tuple[str, float | None, str]
"""A name, which ends in _total for a counter; the value, if there is one; and the help."""


class Metrics:
    def __init__(self, address: str, status: Callable[[], Status]) -> None:
        """Call from the event loop."""
        self._address = address
        self._registry = CollectorRegistry()
        self._registry.register(_StatusCollector(status))
        self._latency = Histogram(
            "edged_final_latency_seconds",
            "From the end of the speech to its final, the pause included.",
            ["source"],
            registry=self._registry,
            buckets=_LATENCY_BUCKETS,
        )
        self._passes = Histogram(
            "edged_engine_pass_seconds",
            "The engine's time for one finished batch.",
            ["kind"],
            registry=self._registry,
            buckets=_PASS_BUCKETS,
        )

    def latency_observer(self, source: str) -> Callable[[float], None]:
        return self._latency.labels(source).observe

    def observe_batch(self, kind: Kind, seconds: float) -> None:
        self._passes.labels(kind.name.lower()).observe(seconds)

    async def run(self) -> None:
        host, port = host_and_port(self._address)
        try:
            server, _ = start_http_server(port, host.strip("[]"), self._registry)
        except (OSError, UnicodeError) as error:
            raise EdgedError(
                f"Cannot serve metrics on {self._address}: {first_line(error)}. "
                "Choose another address or port."
            ) from None
        server.RequestHandlerClass = _Scrape
        with server:
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.to_thread(server.shutdown)


class _Scrape(WSGIRequestHandler):
    """The library's own handler would give any number of silent peers a thread each, for ever."""

    timeout = _PATIENCE_SECONDS
    _places = threading.BoundedSemaphore(MAX_SCRAPERS)

    def handle(self) -> None:
        if self._places.acquire(blocking=False):
            try:
                with suppress(OSError):
                    super().handle()
            finally:
                self._places.release()

    def parse_request(self) -> bool:
        """A request line that is cut short reads as HTTP/0.9, on which recent wsgiref fails."""
        return super().parse_request() and self.request_version != "HTTP/0.9"

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would drown the journal."""


class _StatusCollector(Collector):
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status
        self._loop = asyncio.get_running_loop()

    def collect(self) -> Iterator[Metric]:
        """In a scraper's thread, which must leave the daemon's state to the loop."""

        async def read() -> Status:
            return self._status()

        status = asyncio.run_coroutine_threadsafe(read(), self._loop).result(_PATIENCE_SECONDS)
        families: dict[str, Metric] = {}
        for labels, (short_name, value, meaning) in _samples(status):
            if value is not None:
                name = f"edged_{short_name}"
                kind = "counter" if name.endswith("_total") else "gauge"
                family = Metric(name.removesuffix("_total"), meaning, kind)
                families.setdefault(name, family).add_sample(name, labels, float(value))
        yield from families.values()


def _samples(status: Status) -> Iterator[tuple[dict[str, str], _Row]]:
    engine = status.engine
    for state in get_args(State):
        yield {"state": state}, ("state", state == status.state, "1 for the daemon's state.")
    if engine.model and engine.backend and engine.kernels:
        labels = {"model": engine.model, "backend": engine.backend, "kernels": engine.kernels}
        yield labels, ("engine_info", 1, "The engine in use.")
    for row in (*_daemon_rows(status), *_engine_rows(engine), *_board_rows(status.board)):
        yield {}, row
    for source in status.sources:
        for row in _source_rows(source):
            yield {"source": source.name}, row


def _daemon_rows(status: Status) -> list[_Row]:
    return [
        ("uptime_seconds", status.uptime_seconds, "Since the daemon started."),
        ("memory_bytes", _bytes(status.memory_mib), "Resident in the daemon's processes."),
        ("planned_memory_bytes", _bytes(status.engine.planned_mib), "The memory plan's total."),
        ("refused_requests_total", status.refused_requests, "Requests that got an error."),
    ]


def _engine_rows(engine: EngineStatus) -> list[_Row]:
    factor = engine.busy_seconds / engine.audio_seconds if engine.audio_seconds else None
    return [
        ("engine_busy_seconds_total", engine.busy_seconds, "Time that the engine has worked."),
        ("engine_audio_seconds_total", engine.audio_seconds, "Audio in all finished passes."),
        ("engine_real_time_factor", factor, "Busy seconds per second of audio, since the start."),
        ("engine_backlog_seconds", engine.backlog_seconds, "Ended speech that has no final yet."),
        ("engine_waiting_pieces", engine.waiting_pieces, "Pieces of clients' audio in the queue."),
        ("engine_restarts_total", engine.restarts, "Workers that were replaced."),
        ("engine_full_window_retries_total", engine.full_window_retries, "Passes done again."),
        ("engine_dropped_partials_total", engine.dropped_partials, "Stale or cancelled passes."),
        ("engine_dropped_finals_total", engine.dropped_finals, "Utterances never transcribed."),
        ("engine_refused_pieces_total", engine.refused_pieces, "Pieces that met a full queue."),
    ]


def _source_rows(source: SourceStatus) -> list[_Row]:
    return [
        ("source_listening", source.state == "listening", "1 while the device delivers audio."),
        ("source_muted", source.muted, "1 while the source is deaf."),
        ("source_silent", source.silent, "1 while the device delivers only zeros."),
        ("source_audio_seconds_total", source.seconds, "The source's clock."),
        ("source_discards_total", source.discards, "Utterances that had no final."),
        ("source_gaps_total", source.gaps, "Losses of audio or of speech."),
    ]


def _board_rows(board: BoardStatus) -> list[_Row]:
    load = None if board.gpu_percent is None else board.gpu_percent / 100
    return [
        ("board_gpu_load_ratio", load, "The GPU's load, from 0 to 1."),
        ("board_memory_used_bytes", _bytes(board.memory_used_mib), "In use by all programs."),
        ("board_memory_size_bytes", _bytes(board.memory_total_mib), "The board's memory."),
        ("board_temperature_celsius", board.celsius, "The hottest sensor's."),
        ("board_power_watts", board.watts, "What the board draws."),
    ]


def _bytes(mib: int | None) -> int | None:
    return None if mib is None else mib * _MIB
