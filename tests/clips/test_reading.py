import asyncio
import threading
from itertools import count

from edged.clips.reading import Reader
from tests.rigs.daemon import PATIENCE_SECONDS, silence


def test_an_endless_source_is_read_only_so_far_ahead_and_let_go():
    made, is_let_go = count(), threading.Event()

    def endless():
        try:
            while True:
                next(made)
                yield silence(0.01)
        finally:
            is_let_go.set()

    async def scenario():
        reader = Reader(endless())
        await reader.begun()
        await asyncio.sleep(0.1)
        await reader.aclose()

    asyncio.run(scenario())
    assert is_let_go.wait(PATIENCE_SECONDS) and next(made) < 300
