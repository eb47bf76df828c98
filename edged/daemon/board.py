"""Keeps the board's latest figures at hand, so that a status request never waits for jtop."""

import asyncio
import subprocess
from importlib.util import find_spec

from edged.board.faults import absent, dead
from edged.daemon.child import backoff_seconds, start_child
from edged.errors import first_line
from edged.protocol import BoardStatus

_CONNECT_SECONDS = 20
# No figure older than this is ever shown. A sample is due every second.
_STALE_SECONDS = 5
_LONGEST_RETRY_SECONDS = 60


class Board:
    def __init__(self) -> None:
        self.status = BoardStatus(state="starting") if find_spec("jtop") else absent()

    async def run(self) -> None:
        failures = 0
        while self.status.state != "absent":
            try:
                failures = 0 if await self._follow() else failures + 1
            except OSError as error:  # No memory for one more process, say. Speech goes on.
                self.status = dead(f"cannot be asked ({first_line(error)})")
                failures += 1
            await asyncio.sleep(backoff_seconds(failures + 3, _LONGEST_RETRY_SECONDS))

    async def _follow(self) -> bool:
        """Until the first fault. Returns whether any figures came before it."""
        had_figures = False
        async with start_child("edged.board.reader", subprocess.DEVNULL) as child:
            child.expect(_CONNECT_SECONDS)
            async for status in child.messages():
                self.status = status
                if self.status.state != "ok":
                    return had_figures
                had_figures = True
                child.expect(_STALE_SECONDS)
            self.status = dead("has stopped answering")
        return had_figures
