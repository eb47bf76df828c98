"""Tells Home Assistant where we are, by mDNS.

The wyoming package's own announcer uses every interface, and never follows or withdraws an address.
"""

import asyncio
import logging
import re
import socket
from contextlib import AsyncExitStack, suppress
from ipaddress import ip_address

import zeroconf
from zeroconf.asyncio import AsyncZeroconf

from edged.errors import first_line

SERVICE_TYPE = "_wyoming._tcp.local."

_MDNS = ("224.0.0.251", 5353)
_CHECK_SECONDS = 5
# A label holds 63 bytes, and ours has more than the host's name in it.
_LONGEST_HOST_NAME = 40

_log = logging.getLogger(__name__)


async def announce(host: str, port: int) -> None:
    """Until cancelled. A board often starts before its network, and its address may change."""
    while True:
        address = _address(host)
        async with AsyncExitStack() as stack:
            try:
                if address is None:
                    raise OSError("there is no network yet")
                responder = await stack.enter_async_context(AsyncZeroconf([address]))
                await responder.async_register_service(
                    _record(address, port), allow_name_change=True
                )
                _log.info("Wyoming is announced at %s", address)
            except (OSError, zeroconf.Error) as error:
                _log.warning(
                    "Wyoming is not announced: %s. Give Home Assistant the address by hand.",
                    first_line(error),
                )
            while _address(host) == address:
                await asyncio.sleep(_CHECK_SECONDS)


def _address(host: str) -> str | None:
    """Of all our addresses, the one that faces the network: a Jetson has USB's and Docker's too."""
    if not ip_address(host).is_unspecified:
        return host
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, suppress(OSError):
        probe.connect(_MDNS)  # Picks a route, and sends nothing.
        return str(probe.getsockname()[0])
    return None


def _record(address: str, port: int) -> zeroconf.ServiceInfo:
    # Home Assistant knows a service by its name, so that must outlast a restart.
    name = f"edged-{_label(socket.gethostname())[:_LONGEST_HOST_NAME]}-{port}"
    return zeroconf.ServiceInfo(
        SERVICE_TYPE,
        f"{name}.{SERVICE_TYPE}",
        port,
        parsed_addresses=[address],
        server=f"edged-{_label(address)}.local.",
    )


def _label(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", text)
