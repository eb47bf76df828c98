"""An engine worker that is a child of this process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from edged.clips.pipeline import Engine
from edged.config import Settings
from edged.daemon.link import EngineLink
from edged.daemon.requests import transcribe_piece
from edged.daemon.tasks import running


@asynccontextmanager
async def private_engine(settings: Settings) -> AsyncIterator[Engine]:
    link = EngineLink(settings)
    async with running(link.run()):
        await link.loaded.wait()
        status = link.status()
        yield Engine(partial(transcribe_piece, link, settings), status.batch, status.can_time_words)
