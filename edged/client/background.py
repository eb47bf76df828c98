"""Lets a plain `for` loop take what a coroutine makes, also inside another event loop."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from queue import SimpleQueue
from typing import TypeVar

# Reached only when Python is exiting, and has stopped the thread.
_CLOSING_SECONDS = 3

_Item = TypeVar("_Item")


def in_background(items: AsyncGenerator[_Item, None]) -> Generator[_Item, None, None]:
    """`items` keeps its own thread and loop, so its tasks go on while the caller is busy."""
    # It holds one item, since the next is made only once that has been `taken`.
    made: SimpleQueue[tuple[_Item] | Exception | None] = SimpleQueue()
    taken = asyncio.Semaphore(0)
    begun: Future[tuple[asyncio.AbstractEventLoop, asyncio.Task[None]]] = Future()

    async def make() -> None:
        try:
            async with aclosing(items):
                async for item in items:
                    made.put((item,))
                    await taken.acquire()
            made.put(None)
        except Exception as error:
            made.put(error)

    async def main() -> None:
        making = asyncio.create_task(make())
        begun.set_result((asyncio.get_running_loop(), making))
        await asyncio.wait([making])

    thread = threading.Thread(target=asyncio.run, args=[main()], name="edged-client", daemon=True)
    thread.start()
    loop, making = begun.result()
    try:
        while (entry := made.get()) is not None:
            if isinstance(entry, Exception):
                raise entry
            loop.call_soon_threadsafe(taken.release)
            yield entry[0]
    finally:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(making.cancel)
        thread.join(_CLOSING_SECONDS)
