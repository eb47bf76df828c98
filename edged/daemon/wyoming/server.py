"""Listens for Wyoming clients, and decides which to serve."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from ipaddress import ip_address

from edged.config import Settings
from edged.daemon.link import EngineLink
from edged.daemon.wyoming.access import AllowList
from edged.daemon.wyoming.discovery import announce
from edged.daemon.wyoming.session import MAX_STREAMS, Service, Session, describe
from edged.daemon.wyoming.wire import MAX_HEADER_BYTES, Refusal, Wire
from edged.endpoints import host_and_port
from edged.errors import EdgedError, first_line

MAX_CONNECTIONS = 64

_log = logging.getLogger(__name__)


async def serve_wyoming(
    settings: Settings, engine: EngineLink, vocabulary: Callable[[], tuple[str, ...]]
) -> None:
    """Until cancelled."""
    allowed = AllowList(settings.wyoming_allow)
    with _listen(settings.wyoming or "") as listener:
        host, port = listener.getsockname()[:2]
        is_public = not ip_address(host).is_loopback
        _log.info("Wyoming is at %s, for %s", settings.wyoming, allowed)
        if is_public and not settings.wyoming_allow:
            _log.warning(
                "Wyoming will refuse every other machine. "
                "Put Home Assistant's address in wyoming_allow, or give --wyoming-allow."
            )
        # Home Assistant keeps the languages that it is first told, and only the engine knows them.
        await engine.loaded.wait()
        assert engine.ready
        service = Service(
            settings, engine, vocabulary, describe(engine.ready), asyncio.Semaphore(MAX_STREAMS)
        )
        with closing(_Clients(service, allowed)) as clients:
            server = await asyncio.start_server(
                clients.greet, sock=listener, limit=MAX_HEADER_BYTES
            )
            with closing(server):
                if is_public and settings.wyoming_discovery:
                    await announce(host, port)
                await asyncio.Event().wait()


def _listen(address: str) -> socket.socket:
    host, port = host_and_port(address)
    host = "0.0.0.0" if host == "*" else host
    is_ipv6 = host.startswith("[")
    try:
        return socket.create_server(
            (host.strip("[]"), port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            dualstack_ipv6=is_ipv6,
        )
    except (OSError, ValueError, TypeError) as error:
        cause = first_line(error).partition(" (while")[0]
        raise EdgedError(
            f"Wyoming cannot listen at {address}: {cause}. Choose another address or port."
        ) from None


class _Clients:
    def __init__(self, service: Service, allowed: AllowList) -> None:
        self._service = service
        self._allowed = allowed
        self._serving: set[asyncio.Task[None]] = set()
        self._last_complaint = ""

    def greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        wire = Wire(reader, writer)
        peer, own = writer.get_extra_info("peername"), writer.get_extra_info("sockname")
        if not (peer and self._allowed.admits(peer[0], own[0])):
            wire.refuse(Refusal("forbidden", "This address is not in edged's wyoming_allow."))
            wire.close()
        elif len(self._serving) >= MAX_CONNECTIONS:
            message = f"{MAX_CONNECTIONS} clients are connected. Try again shortly."
            self._refuse(wire, peer[0], Refusal("busy", message))
            wire.close()
        else:
            task = asyncio.create_task(self._serve(wire, peer[0]))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)

    def close(self) -> None:
        for task in self._serving:
            task.cancel()

    async def _serve(self, wire: Wire, peer: str) -> None:
        with closing(wire), suppress(EOFError, OSError):
            try:
                await Session(wire, self._service).run()
            except EdgedError as error:
                code = error.code if isinstance(error, Refusal) else "unsupported"
                self._refuse(wire, peer, Refusal(code, str(error)))
                await wire.linger()

    def _refuse(self, wire: Wire, peer: str, refusal: Refusal) -> None:
        """Home Assistant shows no reasons, so they are logged too."""
        wire.refuse(refusal)
        if (complaint := f"Wyoming turned {peer} away: {refusal}") != self._last_complaint:
            self._last_complaint = complaint
            _log.warning("%s", complaint)
