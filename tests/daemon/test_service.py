"""What the daemon tells systemd, read from a notification socket of our own."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from tests.rigs.daemon import PATIENCE_SECONDS, ROOT

UNIT = ROOT / "systemd" / "edged.service"


def test_a_long_build_extends_the_timeout_and_readiness_follows_it(idle):
    def read_until(wanted, count=1):
        lines = []
        while sum(line.startswith(wanted) for line in lines) < count:
            lines += manager.recv(4096).decode().splitlines()
        return lines

    idle.env["NOTIFY_SOCKET"] = str(idle.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(idle.env["NOTIFY_SOCKET"])
        manager.settimeout(PATIENCE_SECONDS)
        idle.behave(building=True)
        idle.launch()
        building = read_until("STATUS=starting: Loading the double")
        building += read_until("EXTEND_TIMEOUT_USEC=", 2)
        assert "READY=1" not in building and idle.status().state == "starting"

        idle.behave()
        assert "STATUS=ready: double on cpu; default listening" in read_until("READY=1")
        assert read_until("WATCHDOG=1", 2) == ["WATCHDOG=1"] * 2
        assert idle.stop() == 0
        assert "STOPPING=1" in read_until("STOPPING=1")


def test_the_watchdog_starves_while_the_loop_is_blocked(idle):
    idle.env["NOTIFY_SOCKET"] = str(idle.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(idle.env["NOTIFY_SOCKET"])
        idle.launch()
        manager.settimeout(PATIENCE_SECONDS)
        while manager.recv(4096) != b"WATCHDOG=1":
            pass
        os.kill(idle.process.pid, signal.SIGUSR1)
        manager.settimeout(2.5)
        beats = 0
        with suppress(TimeoutError):
            while beats < 3:
                beats += manager.recv(4096) == b"WATCHDOG=1"
        assert beats < 3 and idle.process.poll() is None


def test_the_unit_is_valid_and_scores_three_or_better(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/edged/venv/bin/edged", sys.executable))
    for check in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", "--threshold=30"],
    ):
        result = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_unit_avoids_the_options_that_break_audio_or_the_gpu():
    lines = [line for line in UNIT.read_text().splitlines() if not line.startswith("#")]
    options = dict(line.split("=", 1) for line in lines if "=" in line)
    traps = {
        "PrivateDevices",
        "DeviceAllow",
        "ProtectClock",
        "MemoryDenyWriteExecute",
        "ProcSubset",
    }
    assert not traps & options.keys()
    assert "AF_NETLINK" in options["RestrictAddressFamilies"]
    assert options["RuntimeDirectoryPreserve"] == "yes"
