"""Background tasks whose failure is not lost. Python 3.10 has no `asyncio.TaskGroup`."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def running(*parts: Coroutine[Any, Any, None]) -> AsyncIterator[list[asyncio.Task[None]]]:
    """Runs `parts` during the block. The first to fail ends the block with its exception."""
    owner = asyncio.current_task()
    failures: list[BaseException] = []
    is_inside = True

    def note_failure(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (failure := task.exception()):
            failures.append(failure)
            if owner and is_inside and len(failures) == 1:
                owner.cancel()

    tasks = [asyncio.create_task(part) for part in parts]
    for task in tasks:
        task.add_done_callback(note_failure)
    try:
        yield tasks
    finally:
        is_inside = False
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if failures:
            raise failures[0]
