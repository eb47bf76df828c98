"""A running daemon's engine, as the pipeline takes it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial

from edged.client.address import Address
from edged.client.calls import Call, RefusedError, status_async, wait_async
from edged.clips.pipeline import Engine
from edged.jobs import Samples
from edged.protocol import Error, Transcribe, Transcribed

_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 10


@asynccontextmanager
async def shared_engine(daemon: Address) -> AsyncIterator[Engine]:
    status = (await status_async(daemon)).engine
    yield Engine(partial(_transcribe, daemon), status.batch, status.can_time_words)


async def _transcribe(
    daemon: Address, request: Transcribe, samples: Samples
) -> Transcribed | Error:
    audio = samples.astype("<f4").tobytes()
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
                    return Error(code=refusal.code, message=str(refusal))
        await asyncio.sleep(_RETRY_SECONDS)
