"""Audio in, finals out. It works ahead of the engine far enough to fill its batches."""

import asyncio
import secrets
import socket
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from edged.audio.messages import FRAME
from edged.clips.reading import Lull
from edged.jobs import Samples
from edged.protocol import Error, Final, Transcribe, Transcribed
from edged.speech.pieces import Cutter, Guess, Piece, seconds
from edged.words import letters_of

_MOST_IN_FLIGHT = 32
# The detector holds the GIL, so a thread would not spare the loop. It takes turns of about 1 ms.
_TURN_SAMPLES = 8 * FRAME


@dataclass(frozen=True)
class Engine:
    transcribe: Callable[[Transcribe, Samples], Awaitable[Transcribed | Error]]
    batch: int
    can_time_words: bool


@dataclass(frozen=True)
class Cut:
    source: str
    found: Piece | Guess
    is_live: bool = False


_Outcome = asyncio.Future[Transcribed | Error]


async def cut(
    source: str, blocks: AsyncIterable[Samples | Lull], cutter: Cutter
) -> AsyncIterator[Cut]:
    """If `blocks` fails, what came before the failure is given first."""
    failure = None
    try:
        async for block in blocks:
            if isinstance(block, Lull):
                for piece in cutter.release():
                    yield Cut(source, piece, is_live=True)
                continue
            for first in range(0, len(block), _TURN_SAMPLES):
                for found in cutter.feed(block[first : first + _TURN_SAMPLES]):
                    yield Cut(source, found)
                await asyncio.sleep(0)
    except Exception as error:
        failure = error
    for found in cutter.finish():
        yield Cut(source, found)
    if failure:
        raise failure


async def transcribe_cuts(
    cuts: AsyncIterable[Cut], engine: Engine, request: Transcribe
) -> AsyncGenerator[Final | Error, None]:
    """In order, with an `Error` for each piece that is refused. Closing it drops all its work."""
    # One batch runs while the next is gathered.
    in_flight: asyncio.Queue[tuple[str, Piece, _Outcome] | None] = asyncio.Queue(
        min(2 * engine.batch, _MOST_IN_FLIGHT)
    )
    started: set[_Outcome] = set()

    def start(piece: Piece, is_live: bool) -> _Outcome:
        asked = replace(request, live=True) if is_live else request
        started.add(outcome := asyncio.ensure_future(engine.transcribe(asked, piece.samples)))
        return outcome

    async def send() -> Exception | None:
        guessed: dict[Piece, _Outcome] = {}
        failure = None
        try:
            async for part in cuts:
                piece = part.found.piece if isinstance(part.found, Guess) else part.found
                outcome = guessed.pop(piece, None) or start(piece, part.is_live)
                while guessed:
                    _, mistaken = guessed.popitem()
                    mistaken.cancel()
                    started.remove(mistaken)
                if isinstance(part.found, Guess):
                    guessed[piece] = outcome
                else:
                    await in_flight.put((part.source, piece, outcome))
        except Exception as error:
            failure = error
        await in_flight.put(None)
        return failure

    numbering = _Numbering()
    sending = asyncio.create_task(send())
    try:
        while pending := await in_flight.get():
            source, piece, outcome = pending
            reply = await outcome
            started.remove(outcome)
            if isinstance(reply, Error):
                yield _located(reply, source, piece) if reply.code == "engine" else reply
            elif letters_of(reply.text):
                yield numbering.final(source, piece, reply)
        if failure := await sending:
            raise failure
    finally:
        sending.cancel()
        for outcome in started:
            outcome.cancel()
        await asyncio.gather(sending, *started, return_exceptions=True)


def _located(error: Error, source: str, piece: Piece) -> Error:
    extent = f"{seconds(piece.start)} s to {seconds(piece.end)} s"
    return replace(error, message=f"{source}, {extent}: {error.message}")


class _Numbering:
    def __init__(self) -> None:
        self._run = secrets.token_hex(8)
        self._counts: Counter[str] = Counter()

    def final(self, source: str, piece: Piece, transcript: Transcribed) -> Final:
        self._counts[source] += 1
        return Final(
            host=socket.gethostname(),
            run=self._run,
            source=source,
            utterance=f"{self._run}-{self._counts.total()}",
            text=transcript.text,
            language=transcript.language,
            confidence=transcript.confidence,
            start=seconds(piece.start),
            end=seconds(piece.end),
            epoch=self._run,
            seq=self._counts[source],
            words=transcript.words and tuple(map(piece.place, transcript.words)),
        )
