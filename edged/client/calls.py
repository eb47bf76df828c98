"""One request and its reply. Each has a socket to itself, so a late reply confuses no other."""

from contextlib import closing
from itertools import count
from typing import TypeVar

import msgspec
import zmq

from edged.client.address import Address, Local
from edged.errors import EdgedError
from edged.protocol import Door, Error, GetStatus, Query, Reply, Request, Status, encode

TIMEOUT_SECONDS = 3.0

_DECODER: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)
_KEY_TROUBLE = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_Expected = TypeVar("_Expected", bound=Reply)
_calls = count()


class UnreachableError(EdgedError):
    """No reply came."""


class RefusedError(EdgedError):
    """The daemon replied with an error."""

    def __init__(self, error: Error) -> None:
        super().__init__(error.message)
        self.code = error.code


class Call:
    """Sends at once. Wait for one of `sockets` to be readable, then ask for the `reply`."""

    def __init__(self, address: Address, request: Request, *audio: bytes) -> None:
        self._address = address
        door: Door = "query" if isinstance(request, Query) else "control"
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._monitor: zmq.Socket[bytes] = self._socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED | _KEY_TROUBLE,
            # pyzmq's default name holds a descriptor's number, which may not have been let go yet.
            f"inproc://edged-call-{next(_calls)}",
        )
        self.sockets: list[zmq.Socket[bytes]] = [self._socket, self._monitor]
        try:
            address.connect(self._socket, door)
            self._socket.send_multipart([encode(request), *audio])
        except BaseException:
            self.close()
            raise

    @property
    def is_over(self) -> bool:
        return any(socket.poll(0) for socket in self.sockets)

    def reply(self, expected: type[_Expected]) -> _Expected:
        if not self._socket.poll(0):
            raise UnreachableError(self._why_unanswered())
        try:
            return unwrap(_DECODER.decode(self._socket.recv_multipart()[-1]), expected)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise UnreachableError(
                f"The reply from {self._address} cannot be read. Use the same edged on both sides."
            ) from None

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()

    def _why_unanswered(self) -> str:
        from zmq.utils.monitor import parse_monitor_message  # Brings asyncio.

        if not self._monitor.poll(0):
            return f"edged at {self._address} does not answer. Check its log, or restart it."
        event = parse_monitor_message(self._monitor.recv_multipart())["event"]
        if event == zmq.EVENT_CONNECT_RETRIED:
            return f"edged is not running at {self._address}. Start it with `edged run`."
        if event & _KEY_TROUBLE and not isinstance(self._address, Local):
            return f"edged at {self._address} refused the connection. Check the keys on both sides."
        return f"edged at {self._address} closed the connection. Check its log."


def unwrap(reply: Reply, expected: type[_Expected]) -> _Expected:
    if isinstance(reply, Error):
        raise RefusedError(reply)
    if not isinstance(reply, expected):
        raise UnreachableError(f"The daemon gave the wrong kind of reply ({reply.type}).")
    return reply


def wait(sockets: list[zmq.Socket[bytes]], seconds: float) -> None:
    zmq.zmq_poll([(socket, zmq.POLLIN) for socket in sockets], int(seconds * 1000))


async def wait_async(sockets: list[zmq.Socket[bytes]], seconds: float | None) -> None:
    from zmq.asyncio import Poller  # Brings asyncio, which `edged status` can do without.

    poller = Poller()
    for socket in sockets:
        poller.register(socket, zmq.POLLIN)
    await poller.poll(None if seconds is None else int(seconds * 1000))


def ask(address: Address | None, request: Request, expected: type[_Expected]) -> _Expected:
    with closing(Call(address or Local(), request)) as call:
        wait(call.sockets, TIMEOUT_SECONDS)
        return call.reply(expected)


async def ask_async(
    address: Address | None, request: Request, expected: type[_Expected]
) -> _Expected:
    with closing(Call(address or Local(), request)) as call:
        await wait_async(call.sockets, TIMEOUT_SECONDS)
        return call.reply(expected)


def status(address: Address | None = None) -> Status:
    return ask(address, GetStatus(), Status)


async def status_async(address: Address | None = None) -> Status:
    return await ask_async(address, GetStatus(), Status)
