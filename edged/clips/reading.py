"""Brings audio from a source that blocks, such as a decoder or a pipe, to the event loop."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress

from edged.audio.resample import Blocks
from edged.jobs import SAMPLE_RATE, Samples

_LAST_READ_SECONDS = 1
# 16 MB of a file, or half a minute of a recorder that goes on while an engine loads.
_MOST_BLOCKS = 256
# A pipe is live once it has spent this much waiting. Audio that comes earns some back.
_PATIENCE_SECONDS = 0.2
_PATIENCE_PER_SECOND_OF_AUDIO = 0.25


class Lull:
    """The source is no faster than speech, so someone is waiting for each utterance."""


class Reader:
    """Reads ahead on a thread of its own, so that a silent pipe cannot keep the process alive."""

    def __init__(self, blocks: Blocks, may_be_live: bool = False) -> None:
        self._source = blocks
        self._may_be_live = may_be_live
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Samples | Exception | None] = deque()
        self._arrived = asyncio.Event()
        self._room = threading.Semaphore(_MOST_BLOCKS)
        self._is_closed = False
        self._ended: asyncio.Future[None] = self._loop.create_future()
        threading.Thread(target=self._read, name="edged-reader", daemon=True).start()

    async def begun(self) -> None:
        """Waits for the first audio, and raises what the source raised in its place."""
        await self._wait()
        if isinstance(self._waiting[0], Exception):
            raise self._waiting[0]

    async def __aiter__(self) -> AsyncIterator[Samples | Lull]:
        patience = _PATIENCE_SECONDS
        while True:
            if self._may_be_live and not self._waiting:
                began = self._loop.time()
                alarm = self._loop.call_later(patience, self._arrived.set)
                self._arrived.clear()
                await self._arrived.wait()
                alarm.cancel()
                if (patience := patience - (self._loop.time() - began)) > 0:
                    continue
                patience = 0
                yield Lull()
            await self._wait()
            block = self._waiting.popleft()
            self._room.release()
            if block is None:
                return
            if isinstance(block, Exception):
                raise block
            earned = len(block) / SAMPLE_RATE * _PATIENCE_PER_SECOND_OF_AUDIO
            patience = min(patience + earned, _PATIENCE_SECONDS)
            yield block

    async def aclose(self) -> None:
        """Lets a read that is under way finish, since the caller may close the source next."""
        self._is_closed = True
        self._room.release()
        await asyncio.wait([self._ended], timeout=_LAST_READ_SECONDS)

    async def _wait(self) -> None:
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()

    def _read(self) -> None:
        try:
            with closing(self._source):
                for block in self._source:
                    self._deliver(block)
                    self._room.acquire()
                    if self._is_closed:
                        return
            self._deliver(None)
        except Exception as error:
            self._deliver(error)
        finally:
            self._on_loop(lambda: self._ended.set_result(None))

    def _deliver(self, item: Samples | Exception | None) -> None:
        self._waiting.append(item)
        self._on_loop(self._arrived.set)

    def _on_loop(self, action: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(action)
