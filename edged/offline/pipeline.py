"""Decodes ahead of the engine, far enough to fill its batches and no further."""

import asyncio
import secrets
import socket
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager

from edged.audio.files import read_file
from edged.client import RefusedError
from edged.config import Settings
from edged.daemon.tasks import running
from edged.daemon.utterances import has_words, seconds
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE, Samples
from edged.offline.engines import Engine
from edged.protocol import Final, Transcribed
from edged.speech.pieces import find_utterances, pack
from edged.speech.segmenter import Span

_MOST_IN_FLIGHT = 32

_Piece = tuple[str, Span]
_Pending = tuple[str, Span, asyncio.Future[Transcribed]]


async def transcribe_files(
    paths: Sequence[str],
    settings: Settings,
    opening: AbstractAsyncContextManager[Engine],
    on_final: Callable[[Final], None],
    on_error: Callable[[EdgedError], None],
) -> None:
    """Finals come in order. A file or a piece that fails goes to `on_error`, and the rest go on."""
    pieces = _pieces(paths, settings, on_error)
    # Before the engine, which may have to be built: a bad file is refused at once.
    first = next(pieces, None)
    if first is None:
        return
    async with opening as engine:
        # One batch runs while the next is gathered.
        in_flight: asyncio.Queue[_Pending | None] = asyncio.Queue(
            min(2 * engine.batch, _MOST_IN_FLIGHT)
        )
        started: set[asyncio.Future[Transcribed]] = set()

        async def send(piece: _Piece | None) -> None:
            while piece:
                outcome = asyncio.ensure_future(engine.transcribe(piece[1].samples))
                started.add(outcome)
                await in_flight.put((*piece, outcome))
                piece = await asyncio.to_thread(next, pieces, None)
            await in_flight.put(None)

        numbering = _Numbering()
        try:
            async with running(send(first)):
                while pending := await in_flight.get():
                    path, span, outcome = pending
                    try:
                        if has_words((transcript := await outcome).text):
                            on_final(numbering.final(path, span, transcript))
                    except RefusedError as refusal:
                        if refusal.code != "engine":
                            raise
                        extent = f"{seconds(span.start)} s to {seconds(span.end)} s"
                        on_error(EdgedError(f"{path}, {extent}: {refusal}"))
                    started.remove(outcome)
        finally:
            for outcome in started:
                outcome.cancel()
            await asyncio.gather(*started, return_exceptions=True)


def _pieces(
    paths: Sequence[str], settings: Settings, on_error: Callable[[EdgedError], None]
) -> Iterator[_Piece]:
    def blocks(path: str) -> Iterator[Samples]:
        # Ending quietly lets what came before the damage be transcribed.
        try:
            yield from read_file(path, frame_size=SAMPLE_RATE)
        except EdgedError as error:
            on_error(error)

    longest = int(settings.max_utterance_seconds * SAMPLE_RATE)
    for path in paths:
        for span in pack(find_utterances(blocks(path), settings), longest):
            yield path, span


class _Numbering:
    def __init__(self) -> None:
        self._run = secrets.token_hex(8)
        self._counts: Counter[str] = Counter()

    def final(self, path: str, span: Span, transcript: Transcribed) -> Final:
        self._counts[path] += 1
        return Final(
            host=socket.gethostname(),
            run=self._run,
            source=path,
            utterance=f"{self._run}-{self._counts.total()}",
            text=transcript.text,
            language=transcript.language,
            confidence=transcript.confidence,
            start=seconds(span.start),
            end=seconds(span.end),
            epoch=self._run,
            seq=self._counts[path],
        )
