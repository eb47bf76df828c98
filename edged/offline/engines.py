"""The two places where a piece of a recording can go."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from edged.client import Address, RefusedError
from edged.client.calls import Call, status_async, unwrap, wait_async
from edged.config import Settings
from edged.daemon.link import EngineLink
from edged.daemon.requests import transcribe_piece
from edged.daemon.tasks import running
from edged.jobs import Samples
from edged.protocol import Transcribe, Transcribed

_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 10


@dataclass(frozen=True)
class Engine:
    transcribe: Callable[[Samples], Awaitable[Transcribed]]
    batch: int


@asynccontextmanager
async def shared_engine(
    daemon: Address, languages: tuple[str, ...] | None
) -> AsyncIterator[Engine]:
    """`languages` of None takes the daemon's setting."""

    async def transcribe(samples: Samples) -> Transcribed:
        request, audio = Transcribe(languages=languages), samples.astype("<f4").tobytes()
        while True:
            with closing(Call(daemon, request, audio)) as call:
                # Live speech goes first, so no wait is too long while the daemon shows life.
                await wait_async(call.sockets, _CHECK_SECONDS)
                while not call.is_over:
                    await status_async(daemon)
                    await wait_async(call.sockets, _CHECK_SECONDS)
                try:
                    return call.reply(Transcribed)
                except RefusedError as refusal:
                    if refusal.code not in ("busy", "rate"):
                        raise
            await asyncio.sleep(_RETRY_SECONDS)

    yield Engine(transcribe, (await status_async(daemon)).engine.batch)


@asynccontextmanager
async def private_engine(settings: Settings) -> AsyncIterator[Engine]:
    link = EngineLink(settings)

    async def transcribe(samples: Samples) -> Transcribed:
        return unwrap(await transcribe_piece(link, settings, Transcribe(), samples), Transcribed)

    async with running(link.run()):
        await link.loaded.wait()
        yield Engine(transcribe, link.status().batch)
