"""mDNS, in a network namespace, so that nothing is announced to a real network."""

import asyncio
import subprocess
import sys
from queue import SimpleQueue

import pytest
from wyoming.client import AsyncTcpClient
from zeroconf import ServiceBrowser, ServiceStateChange, Zeroconf

from tests.recordings import samples_of
from tests.rigs.daemon import PATIENCE_SECONDS, ROOT, Daemon
from tests.wyoming_server.assistant import say

ISOLATED = ["unshare", "--map-root-user", "--net"]
NETWORK = "ip link set lo up; ip address add 192.0.2.1/24 dev lo; ip route add default dev lo"
TYPE = "_wyoming._tcp.local."


def test_it_is_found_used_and_withdrawn():
    if subprocess.run([*ISOLATED, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs a network namespace, and the ip command")
    script = f'{NETWORK}; exec "$0" -m {__name__}'
    subprocess.run([*ISOLATED, "sh", "-ec", script, sys.executable], cwd=ROOT, check=True)


def browse():
    changes = SimpleQueue()
    with Daemon(sources={}, wyoming="tcp://0.0.0.0:10300") as daemon, Zeroconf() as zeroconf:
        ServiceBrowser(
            zeroconf, TYPE, [lambda name, state_change, **_: changes.put((name, state_change))]
        )
        daemon.start()
        name, _ = changes.get(timeout=PATIENCE_SECONDS)
        found = zeroconf.get_service_info(TYPE, name, PATIENCE_SECONDS * 1000)
        assert (found.parsed_addresses(), found.port) == (["192.0.2.1"], 10300)
        heard = asyncio.run(say(AsyncTcpClient("192.0.2.1", 10300), samples_of("door")))
        assert heard.data["text"].startswith("heard")
        assert "will refuse every other machine" in daemon.log
        assert daemon.stop() == 0
        while changes.get(timeout=PATIENCE_SECONDS) != (name, ServiceStateChange.Removed):
            pass


if __name__ == "__main__":
    browse()
