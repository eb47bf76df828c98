"""Messages between an edged process and a child that it started, over an inherited socket.

Only host bytes cross: Tegra has no CUDA IPC. Pickle is safe here, because no other process can
reach either end of the socket pair.
"""

import asyncio
import ctypes
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from edged.errors import EdgedError

if TYPE_CHECKING:
    from edged.jobs import Progress

_LENGTH = struct.Struct("<I")
_PR_SET_PDEATHSIG = 1
# Aligning a tensor leaves a sliver on each side of it. If malloc caches those, freed tensors never
# merge, and the heap grows to several times what is in use. Only a new process reads this.
_MALLOC_TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"


def spawn(module: str, stderr: int | None = None) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Run `module`, which calls `connect_to_parent`. Returns the child and our end of its socket.

    Linux kills the child when the calling *thread* ends, so call this from one that lasts.
    """
    ours, theirs = socket.socketpair()
    tunables = ":".join(filter(None, [_MALLOC_TUNABLES, os.environ.get("GLIBC_TUNABLES")]))
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-m", module, str(theirs.fileno()), str(os.getpid())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            # Libraries print banners, and our standard output may be a transcript.
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            # Keeps the user's working folder off the child's import path.
            cwd="/",
            env=os.environ | {"GLIBC_TUNABLES": tunables},
        )
    return child, ours


@contextmanager
def run_child(
    module: str, stderr: int | None = None, timeout_seconds: float | None = None
) -> Iterator[tuple[subprocess.Popen[bytes], "Channel"]]:
    """`spawn`, for a parent that may block. On leaving, the child is dead and its memory free."""
    child, connection = spawn(module, stderr)
    try:
        connection.settimeout(timeout_seconds)
        yield child, Channel(connection)
    finally:
        child.kill()
        child.wait()
        connection.close()


def connect_to_parent() -> "Channel":
    """The child's end. From here on the parent alone decides when this process ends."""
    descriptor, parent = map(int, sys.argv[1:3])
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit(1)
    # Ctrl-C and systemd signal the whole group, while the parent still has work for us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.set_inheritable(descriptor, False)
    return Channel(socket.socket(fileno=descriptor))


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


async def receive(reader: asyncio.StreamReader) -> Any:
    """The next message. Raises EOFError or ConnectionError once the other process has gone."""
    (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
    return pickle.loads(await reader.readexactly(length))


class Channel:
    """One blocking end."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, message: object) -> None:
        self._connection.sendall(frame(message))

    def receive(self) -> Any:
        """The next message. Raises EOFError or ConnectionError once the other process has gone."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def receive_answer(self, report: Callable[["Progress"], None]) -> Any:
        """As `receive`, but each `Progress` goes to `report`, and `Failed` raises `EdgedError`."""
        from edged.jobs import Failed, Progress  # Brings numpy, which some children do without.

        while isinstance(message := self.receive(), Progress):
            report(message)
        if isinstance(message, Failed):
            raise EdgedError(message.reason)
        return message

    def has_message(self) -> bool:
        return bool(select.select([self._connection], [], [], 0)[0])

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            part = self._connection.recv(size - len(data))
            if not part:
                raise EOFError
            data += part
        return data
