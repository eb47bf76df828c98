"""Who may connect. Wyoming has no authentication, so the address is all that there is."""

import logging
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from edged.errors import EdgedError

_MOST_LOGGED = 100
_IPV4_MAPPED = IPv6Network("::ffff:0:0/96")

_log = logging.getLogger(__name__)


class AllowList:
    def __init__(self, entries: Iterable[str]) -> None:
        self._networks = [_network(entry) for entry in entries]
        self._logged: set[IPv4Address | IPv6Address] = set()

    def __str__(self) -> str:
        return ", ".join(map(str, self._networks)) or "this machine"

    def admits(self, peer: str, own: str) -> bool:
        """`own` is our end of the connection. Logs a stranger, once."""
        address = _address(peer)
        is_this_machine = address.is_loopback or address == _address(own)
        if any(address in network for network in self._networks) or (
            is_this_machine and not self._networks
        ):
            return True
        if address not in self._logged and len(self._logged) < _MOST_LOGGED:
            self._logged.add(address)
            _log.warning(
                "Wyoming refused %s. To allow it, add it to wyoming_allow or --wyoming-allow.%s",
                address,
                " Further strangers are not logged." * (len(self._logged) == _MOST_LOGGED),
            )
        return False


def _address(text: str) -> IPv4Address | IPv6Address:
    """A socket for both families shows IPv4 peers as IPv6."""
    address = ip_address(text.partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _network(entry: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(entry.strip(), strict=False)
    except ValueError:
        raise EdgedError(
            f"wyoming_allow: {entry!r} is not an address. "
            "Write numbers, such as 192.168.1.20 or 192.168.1.0/24."
        ) from None
    if isinstance(network, IPv6Network) and network.subnet_of(_IPV4_MAPPED):
        first = network.network_address.ipv4_mapped
        return IPv4Network((first, network.prefixlen - _IPV4_MAPPED.prefixlen))
    return network
