"""Opens the daemon's sockets, each only to those who may use it."""

import fcntl
import grp
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio
from zmq.auth.asyncio import AsyncioAuthenticator

from edged.config import Settings
from edged.endpoints import ipc_endpoint, tcp_endpoint
from edged.errors import EdgedError
from edged.keys import KeyPair, public_key, read_key_file
from edged.protocol import DOORS, Door

GROUP = "edged"

# libzmq hangs up on a larger frame before reading it. Below that, too large gets an error reply.
MAX_FRAME_BYTES: dict[Door, int] = {"events": 1024, "query": 2**16, "control": 2**22}
_QUEUED_PER_SUBSCRIBER = 1000
_QUEUED_REQUESTS = 16
# libzmq can count a queue as full at half of this, and then drops the reply.
_QUEUED_REPLIES = 256
_LINGER_MS = 500

_log = logging.getLogger(__name__)


@dataclass
class Sockets:
    publishing: list[zmq.Socket[bytes]] = field(default_factory=list)
    answering: list[tuple[Door, zmq.asyncio.Socket]] = field(default_factory=list)

    def broadcast(self, frames: list[bytes]) -> None:
        """Never blocks: a subscriber whose queue is full misses the message."""
        for socket in self.publishing:
            socket.send_multipart(frames)


@dataclass(frozen=True)
class _AllowedKeys:
    keys: frozenset[bytes]

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self.keys


@contextmanager
def open_sockets(settings: Settings) -> Iterator[Sockets]:
    """Call from the event loop."""
    sockets = Sockets()
    with ExitStack() as stack:
        stack.enter_context(_claim(settings.runtime_folder))
        context = zmq.asyncio.Context()
        stack.callback(context.destroy)
        if settings.tcp:
            pair, allowed = _tcp_access(settings)
            authenticator = AsyncioAuthenticator(context)
            authenticator.start()
            stack.callback(authenticator.stop)
            for door, keys in allowed.items():
                authenticator.configure_curve_callback(door, _AllowedKeys(keys))
                socket = stack.enter_context(_new_socket(context, door, sockets))
                _bind_tcp(socket, tcp_endpoint(settings.tcp, door), door, pair)
        for door in DOORS:
            socket = stack.enter_context(_new_socket(context, door, sockets))
            _bind_local(socket, settings, door)
            stack.callback((settings.runtime_folder / door).unlink, missing_ok=True)
        yield sockets


@contextmanager
def _claim(folder: Path) -> Iterator[None]:
    """libzmq would quietly take another daemon's sockets, so hold a lock on their folder."""
    try:
        folder.mkdir(0o750, parents=True, exist_ok=True)
        if folder.stat().st_uid not in (os.geteuid(), 0):
            raise EdgedError(
                f"{folder} belongs to another user. Run as that user, or set EDGED_RUNTIME_DIR."
            )
        lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise EdgedError(
            f"Cannot use {folder} for sockets: {error.strerror}. Set EDGED_RUNTIME_DIR."
        ) from None
    with os.fdopen(lock):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EdgedError(
                f"Another edged is already running in {folder}. "
                "Stop it, or set another EDGED_RUNTIME_DIR."
            ) from None
        yield


def _new_socket(context: zmq.asyncio.Context, door: Door, sockets: Sockets) -> zmq.Socket[Any]:
    socket: zmq.Socket[Any]
    if door == "events":
        socket = zmq.Socket(context, zmq.PUB)
        socket.sndhwm = _QUEUED_PER_SUBSCRIBER
        sockets.publishing.append(socket)
    else:
        socket = router = context.socket(zmq.ROUTER)
        socket.rcvhwm, socket.sndhwm = _QUEUED_REQUESTS, _QUEUED_REPLIES
        sockets.answering.append((door, router))
    socket.maxmsgsize = MAX_FRAME_BYTES[door]
    socket.linger = _LINGER_MS
    return socket


def _bind(socket: zmq.Socket[bytes], endpoint: str, remedy: str) -> None:
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise EdgedError(
            f"Cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}. {remedy}"
        ) from None


def _bind_local(socket: zmq.Socket[bytes], settings: Settings, door: Door) -> None:
    path = settings.runtime_folder / door
    previous = os.umask(0o177)
    try:
        _bind(socket, ipc_endpoint(path.parent, door), "Set another EDGED_RUNTIME_DIR.")
    finally:
        os.umask(previous)
    if door == "control" and settings.control_group:
        try:
            shutil.chown(path, group=settings.control_group)
        except (LookupError, OSError):
            raise EdgedError(
                f"Cannot give the control socket to the group {settings.control_group!r}. "
                "Create the group, and add the daemon's user to it."
            ) from None
    elif not _is_our_group(path.stat().st_gid):
        return
    path.chmod(0o660)


def _is_our_group(gid: int) -> bool:
    try:
        return grp.getgrnam(GROUP).gr_gid == gid
    except KeyError:
        return False


def _tcp_access(settings: Settings) -> tuple[KeyPair | None, dict[Door, frozenset[bytes]]]:
    """Our key pair, or None for open sockets, and the doors to offer with who may enter each."""
    controllers = frozenset(map(public_key, settings.controller_keys))
    readers = frozenset(map(public_key, settings.subscriber_keys)) | controllers
    allowed: dict[Door, frozenset[bytes]] = {"events": readers, "query": readers}
    if settings.tcp_open:
        if readers or settings.key_file:
            raise EdgedError(
                "tcp_open would ignore the keys that are set. Remove one or the other."
            )
        _log.warning("Anyone who can reach %s can read every transcript", settings.tcp)
        return None, allowed
    if not (settings.key_file and readers):
        raise EdgedError(
            "tcp needs key_file and subscriber_keys. Make keys with `edged keys FILE`, "
            "or set tcp_open = true to let anyone listen."
        )
    if controllers:
        allowed["control"] = controllers
    return read_key_file(Path(settings.key_file)), allowed


def _bind_tcp(socket: zmq.Socket[bytes], endpoint: str, door: Door, pair: KeyPair | None) -> None:
    if pair:
        socket.curve_server = True
        socket.curve_secretkey = pair.secret.encode()
        socket.zap_domain = door.encode()
    socket.ipv6 = "[" in endpoint
    # Frees the queue of a peer that vanished without closing.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 60
    _bind(socket, endpoint, "Choose another address or port.")
