"""Where a daemon is, and how to connect to it."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path

import zmq

from edged import folders
from edged.config import load_settings
from edged.endpoints import ipc_endpoint, tcp_endpoint
from edged.errors import EdgedError
from edged.keys import public_key, read_key_file
from edged.protocol import Door


@dataclass(frozen=True)
class Local:
    """A daemon on this machine. By default: the settings' one, else the user's or the system's."""

    runtime_dir: str | Path | None = None

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self._candidates())))

    def find(self, door: Door) -> Path | None:
        """The folder of a daemon that is running now."""
        return next((folder for folder in self._candidates() if _answers(folder, door)), None)

    def connect(self, connection: zmq.Socket[bytes], door: Door) -> None:
        connection.connect(ipc_endpoint(self.find(door) or self._candidates()[0], door))

    def _candidates(self) -> list[Path]:
        if chosen := self.runtime_dir or load_settings().runtime_dir:
            return [Path(chosen).absolute()]
        own = folders.default_runtime_dir()
        # Another user could have made ours first, to pose as our daemon.
        is_taken = os.access(own, os.F_OK) and own.lstat().st_uid not in (os.geteuid(), 0)
        return [folders.SYSTEM_RUNTIME_DIR] if is_taken else [own, folders.SYSTEM_RUNTIME_DIR]


@dataclass(frozen=True)
class Remote:
    """A daemon's `tcp` address. Give both keys, or neither for a daemon with `tcp_open`."""

    url: str
    server_key: str | None = None
    key_file: str | Path | None = None

    def __str__(self) -> str:
        return self.url

    def connect(self, connection: zmq.Socket[bytes], door: Door) -> None:
        if self.server_key and self.key_file:
            pair = read_key_file(Path(self.key_file))
            connection.curve_serverkey = public_key(self.server_key)
            connection.curve_publickey = pair.public.encode()
            connection.curve_secretkey = pair.secret.encode()
        elif self.server_key or self.key_file:
            raise EdgedError(f"{self} needs the server's key and a key file of yours. Give both.")
        connection.ipv6 = "[" in self.url
        try:
            connection.connect(tcp_endpoint(self.url, door))
        except zmq.ZMQError:
            raise EdgedError(f"{self} is not a host and port. Write tcp://HOST:PORT.") from None


Address = Local | Remote


def _answers(folder: Path, door: Door) -> bool:
    """libzmq retries in silence, so a plain socket is what tells "absent" from "not allowed"."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(ipc_endpoint(folder, door).removeprefix("ipc://"))
        except PermissionError:
            raise EdgedError(
                f"This user may not open {folder / door}. Join its group "
                "(`sudo usermod -aG edged $USER`), then log in again."
            ) from None
        except BlockingIOError:
            return True
        except OSError:
            return False
    return True
