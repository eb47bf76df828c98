"""The ZeroMQ addresses of a daemon's three sockets."""

import os
import re
from pathlib import Path

import zmq

from edged.errors import EdgedError
from edged.protocol import DOORS, Door


def ipc_endpoint(folder: Path, door: Door) -> str:
    if len(os.fsencode(folder / max(DOORS, key=len))) > zmq.IPC_PATH_MAX_LEN:
        raise EdgedError(f"{folder} is too long a path for sockets. Choose a shorter runtime_dir.")
    return f"ipc://{folder / door}"


def tcp_endpoint(base: str, door: Door) -> str:
    """`base` has the port of the events socket. The other two follow it."""
    host, port = host_and_port(base, len(DOORS))
    return f"tcp://{host}:{port + DOORS.index(door)}"


def host_and_port(address: str, ports: int = 1) -> tuple[str, int]:
    """The first of so many ports in a row. An IPv6 host keeps its brackets."""
    parts = re.fullmatch(r"(?:tcp://)?([^/\s]+):([0-9]{1,5})", address)
    if not parts or not 0 < int(parts[2]) <= 2**16 - ports:
        raise EdgedError(f"{address!r} is not a TCP address. Write it as tcp://HOST:PORT.")
    return parts[1], int(parts[2])
