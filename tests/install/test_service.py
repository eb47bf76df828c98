"""The shipped unit, as scripts/install leaves it, under a real systemd."""

import json

import pytest

from tests.install.machine import USER, await_ready, status, unit_property
from tests.recordings import TEXTS, words
from tests.rigs.daemon import free_ports, until

pytestmark = [pytest.mark.container, pytest.mark.timeout(1200)]

SUBSCRIBER = """
import json, zmq
events = zmq.Context().socket(zmq.SUB)
events.rcvtimeo = 300_000
events.connect("ipc:///run/edged/events")
events.subscribe("final/")
print(json.loads(events.recv_multipart()[1])["text"])
"""

ASSISTANT = """
import asyncio, http.client, sys, wave
from wyoming.audio import wav_to_chunks
from wyoming.client import AsyncTcpClient

async def main(port):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        for part in wav_to_chunks(wave.open("/srv/door.wav"), 1024, stop_event=True):
            await client.write_event(part.event())
        print((await client.read_event()).data["text"])
    metrics = http.client.HTTPConnection("127.0.0.1", port + 1)
    metrics.request("GET", "/metrics")
    print(metrics.getresponse().read().decode())

asyncio.run(main(int(sys.argv[1])))
"""


@pytest.fixture
def override(machine):
    yield lambda *lines: machine.override("edged.service", *lines)
    machine.override("edged.service")


def test_a_first_start_builds_past_its_timeout_then_publishes(machine, override):
    override("TimeoutStartSec=5")
    machine.run("systemctl stop edged; rm -r /var/lib/edged")
    machine.write("/srv/subscriber.py", SUBSCRIBER)

    heard = machine.output(
        "/opt/edged/venv/bin/python /srv/subscriber.py & sudo systemctl start edged; wait $!", USER
    )

    assert words(heard) == words(TEXTS["door"])
    began, ready = (
        int(unit_property(machine, f"{moment}TimestampMonotonic"))
        for moment in ("ExecMainStart", "ActiveEnter")
    )
    assert ready - began > 5_000_000, "The start was too quick to need its extension."
    assert unit_property(machine, "NRestarts") == "0"


def test_systemd_has_a_status_line_and_journal_fields(machine):
    await_ready(machine)
    assert unit_property(machine, "StatusText").startswith("ready: tiny on cpu; default ")
    entry = machine.output("journalctl -o json -n 1 EDGED_SOURCE=default EDGED_STATE=listening")
    assert json.loads(entry)["_SYSTEMD_UNIT"] == "edged.service"


def test_every_process_runs_as_edged_with_the_device_groups(machine):
    await_ready(machine)
    report = status(machine)
    for pid in (report["pid"], report["engine"]["pid"]):
        user, groups = machine.output(f"ps -o user=,supgrp:200= {pid}").split()
        assert user == "edged"
        assert {"audio", "video", "render"} <= set(groups.split(","))


def test_the_watchdog_replaces_a_frozen_daemon(machine, override):
    override("WatchdogSec=6")
    machine.run("systemctl restart edged")
    frozen = unit_property(machine, "MainPID")

    machine.run(f"kill -STOP {frozen}")

    until(lambda: unit_property(machine, "NRestarts") == "1")
    await_ready(machine)
    assert status(machine)["pid"] != int(frozen)
    assert "Watchdog timeout" in machine.output("journalctl --unit edged")


@pytest.mark.thorough
def test_sudo_build_mends_the_engine_that_sudo_doctor_faults(machine):
    machine.run("systemctl stop edged; rm -r /var/lib/edged/engines/tiny/cpu")
    faulted = machine.run("sudo edged doctor --json", USER, check=False)
    checks = json.loads(faulted.stdout)["checks"]
    assert faulted.returncode == 1
    assert [check["name"] for check in checks if check["state"] == "failed"] == ["engine"]

    machine.run("sudo edged build; sudo edged doctor", USER)

    assert machine.output("find /var/lib/edged ! -user edged") == ""
    machine.run("systemctl start edged")
    await_ready(machine)
    assert json.loads(machine.output("edged doctor --json", USER))["ok"]


def test_the_sandbox_allows_wyoming_metrics_and_a_lasting_mute(machine, override):
    port = free_ports()
    override(f"Environment=EDGED_WYOMING=tcp://127.0.0.1:{port} EDGED_METRICS=127.0.0.1:{port + 1}")
    machine.write("/srv/assistant.py", ASSISTANT)
    machine.run("edged mute", USER)
    try:
        machine.run("systemctl restart edged")
        heard = machine.output(f"/opt/edged/venv/bin/python /srv/assistant.py {port}", USER)
    finally:
        machine.run("edged unmute", USER)
    assert words(heard.splitlines()[0]) == words(TEXTS["door"])
    assert 'edged_source_muted{source="default"} 1.0' in heard
