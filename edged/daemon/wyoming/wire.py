"""One client's connection: events in and out, with a bound on every size and every wait."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from wyoming.error import Error
from wyoming.event import Event, Eventable, write_event

from edged.errors import EdgedError, first_line

MAX_HEADER_BYTES = 2**16
MAX_DATA_BYTES = 2**18
MAX_PAYLOAD_BYTES = 2**22
IDLE_SECONDS = 30
_LINGER_SECONDS = 2

_Length = Annotated[int, Meta(ge=0)] | None
_Fields = TypeVar("_Fields")


class Refusal(EdgedError):
    """Ends a connection, with an `error` event."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Header(Struct):
    type: str
    data: dict[str, Any] | None = None
    data_length: _Length = None
    payload_length: _Length = None


def fields_of(event: Event, kind: type[_Fields]) -> _Fields:
    with _parsing():
        return msgspec.convert(event.data, kind)


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self) -> Event:
        """Raises EOFError or OSError once the client has gone.

        The package's reader takes any length, and gives None for both an end and bad JSON.
        """
        # Reading does not yield while data is buffered, and microphones share this loop.
        await asyncio.sleep(0)
        with self._deadline(), _parsing():
            header = msgspec.json.decode(await self._reader.readuntil(), type=_Header)
            data = header.data or {}
            if more := await self._read(header.data_length, MAX_DATA_BYTES, "data"):
                data |= msgspec.json.decode(more, type=dict[str, Any])
            payload = await self._read(header.payload_length, MAX_PAYLOAD_BYTES, "payload")
        return Event(header.type, data, payload)

    async def write(self, message: Eventable) -> None:
        self._send(message)
        with self._deadline():
            await self._writer.drain()

    def refuse(self, refusal: Refusal) -> None:
        self._send(Error(str(refusal), refusal.code))

    async def linger(self) -> None:
        """Closing while the client still writes would reset it before it had read our last word."""
        alarm = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.close)
        with suppress(OSError):
            self._writer.write_eof()
            while await self._reader.read(MAX_HEADER_BYTES):
                await asyncio.sleep(0)
        alarm.cancel()

    def close(self) -> None:
        # `close` would wait for ever to flush to a client that does not read.
        self._writer.transport.abort()

    def _send(self, message: Eventable) -> None:
        encoded = io.BytesIO()
        write_event(message.event(), encoded)
        if not self._writer.is_closing():
            self._writer.write(encoded.getvalue())

    async def _read(self, length: int | None, most: int, part: str) -> bytes:
        if length and length > most:
            raise _too_large(part, most)
        return await self._reader.readexactly(length or 0)

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        def expire() -> None:
            self.refuse(Refusal("timeout", f"No event came for {IDLE_SECONDS} s. Connect again."))
            self.close()

        alarm = asyncio.get_running_loop().call_later(IDLE_SECONDS, expire)
        try:
            yield
        finally:
            alarm.cancel()


def _too_large(part: str, most: int) -> Refusal:
    return Refusal("too_large", f"An event's {part} is at most {most} bytes. Send less at once.")


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except asyncio.LimitOverrunError:
        raise _too_large("header", MAX_HEADER_BYTES) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal("malformed", f"{first_line(error)}. Send Wyoming events.") from None
