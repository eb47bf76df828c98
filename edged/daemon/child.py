"""A child process, as the event loop sees it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edged import channel

_TICK_SECONDS = 0.5

_children: set[int] = set()


@dataclass
class Child:
    _process: subprocess.Popen[bytes]
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    patience: float | None = None
    """Seconds without a message after which the child counts as hung, and is killed."""
    idle_patience: float | None = None
    """The same, for seconds in which it has used no CPU time either."""
    hung: bool = False
    _waited: float = 0

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def fate(self) -> str:
        """How it ended, once it has."""
        if self.hung:
            return "hung"
        status = self._process.returncode
        if status == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory"
        return f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(channel.frame(message))

    def expect(self, patience: float | None, idle_patience: float | None = None) -> None:
        self.patience, self.idle_patience, self._waited = patience, idle_patience, 0

    async def messages(self) -> AsyncIterator[Any]:
        """Ends when the child has gone and all that it sent has been read."""
        while True:
            try:
                message = await channel.receive(self._reader)
            except (EOFError, ConnectionError):
                return
            self._waited = 0
            yield message

    def kill(self) -> None:
        self._process.kill()

    async def _watch(self) -> None:
        # Counting ticks, not reading a clock, keeps a pause of our own from condemning the child.
        idle, used = 0.0, None
        while not self.hung:
            await asyncio.sleep(_TICK_SECONDS)
            self._waited += _TICK_SECONDS
            self.hung = self.patience is not None and self._waited > self.patience
            if self.idle_patience is not None:
                before, used = used, self._cpu_ticks()
                idle = min(self._waited, idle + _TICK_SECONDS) if used == before else 0
                self.hung |= idle > self.idle_patience
        self.kill()

    def _cpu_ticks(self) -> int | None:
        if self._process.returncode is not None:
            return None
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])


@asynccontextmanager
async def start_child(module: str, stderr: int | None = None) -> AsyncIterator[Child]:
    """On leaving, the child is dead and its memory is free."""
    process, connection = channel.spawn(module, stderr)
    _children.add(process.pid)
    try:
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        child = Child(process, reader, writer)
        watching = asyncio.create_task(child._watch())
        try:
            yield child
        finally:
            watching.cancel()
            writer.transport.abort()
    finally:
        _children.discard(process.pid)
        process.kill()
        while process.poll() is None:
            await asyncio.sleep(0.01)


def resident_mib() -> int:
    """Of this process and its children. Like the plan, it leaves out mapped library code."""
    pages = 0
    for pid in (os.getpid(), *_children):
        with suppress(FileNotFoundError, ProcessLookupError):
            _, resident, mapped, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
            pages += resident - mapped
    return pages * os.sysconf("SC_PAGE_SIZE") >> 20


def backoff_seconds(failures: int, longest: float) -> float:
    """The wait before the next try, after so many failures in a row."""
    return min(longest, 0.125 * 2.0 ** min(failures, 16))
