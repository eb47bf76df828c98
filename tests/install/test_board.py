"""`edged status` against the real jtop service, which reads a made-up Orin."""

import pytest

from tests.install.machine import USER, await_ready, status
from tests.recordings import TEXTS, words
from tests.rigs.daemon import until

pytestmark = [pytest.mark.container, pytest.mark.timeout(1200)]

GPU_LOAD = "/fake_sys/class/devfreq/gpu/device/load"
RAIL = "/fake_sys/bus/i2c/devices/1-0040"
VIRTUAL = "/srv/virtual"
SENSORS = {
    GPU_LOAD: "370",
    "/fake_sys/class/devfreq/gpu/device/of_node/name": "gpu",
    f"{RAIL}/name": "ina3221",
    f"{RAIL}/hwmon/hwmon1/in1_label": "VDD_IN",
    f"{RAIL}/hwmon/hwmon1/in1_input": "5000",
    f"{RAIL}/hwmon/hwmon1/curr1_input": "1400",
    f"{VIRTUAL}/thermal/thermal_zone0/type": "cpu-thermal",
    f"{VIRTUAL}/thermal/thermal_zone0/temp": "48500",
    f"{VIRTUAL}/thermal/thermal_zone1/type": "gpu-thermal",
    f"{VIRTUAL}/thermal/thermal_zone1/temp": "51000",
}
NVPMODEL = """#!/bin/sh
[ "$1" = -q ] && exec printf 'NV Power Mode: 15W\\n0\\n'
printf 'PM_CONFIG: DEFAULT=15W(0)\\nPOWER_MODEL: ID=0 NAME=15W\\n'
"""
# Temperatures alone are not read from /fake_sys.
ON_THE_FAKE_ORIN = ("Environment=JTOP_TESTING=true", f"BindPaths={VIRTUAL}:/sys/devices/virtual")
FIGURES = ("power_mode", "gpu_percent", "memory_used_mib", "memory_total_mib", "celsius", "watts")


def board_once(machine, state):
    def ask():
        board = status(machine).get("board", {})
        return board.get("state") == state and board

    return until(ask)


@pytest.fixture
def orin(machine):
    for path, text in SENSORS.items():
        machine.write(path, text)
    machine.write("/usr/sbin/nvpmodel", NVPMODEL, 0o755)
    machine.run(
        f"mkdir -p {VIRTUAL}/dmi/id /fake_sys/devices/system; ln -sf /proc/stat /fake_sys; "
        "ln -sf /sys/devices/system/cpu /fake_sys/devices/system"
    )
    machine.override("jtop.service", *ON_THE_FAKE_ORIN)
    machine.run("systemctl reset-failed; systemctl restart jtop")
    await_ready(machine)
    board_once(machine, "ok")
    return machine


def test_status_follows_the_boards_sensors(orin):
    board = board_once(orin, "ok")
    used, total = board["memory_used_mib"], board["memory_total_mib"]
    assert total == int(orin.output("free --mebi").split()[7])
    assert 0 < used < total
    line = orin.output("edged status", USER).splitlines()[-1]
    assert line.split(maxsplit=2)[2].startswith("15W; GPU 37%; ")
    assert line.endswith(f" of {total} MiB; 51 °C; 7.0 W")

    orin.run(f"printf 990 1<>{GPU_LOAD}")  # In place, so that jtop never finds it empty.

    until(lambda: status(orin)["board"]["gpu_percent"] == 99)


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        pytest.param("stop", "start", marks=pytest.mark.thorough),
        ("kill --signal STOP", "kill --signal CONT"),
    ],
    ids=["stopped", "frozen"],
)
def test_a_dead_service_leaves_no_figures_and_costs_no_speech(orin, fault, cure):
    worker = status(orin)["engine"]["pid"]

    orin.run(f"systemctl {fault} jtop")

    board = board_once(orin, "dead")
    assert "systemctl restart jtop" in board["detail"]
    assert all(board[figure] is None for figure in FIGURES)
    assert words(orin.output("edged transcribe /srv/door.wav", USER)) == words(TEXTS["door"])
    report = status(orin)
    assert (report["state"], report["engine"]["pid"]) == ("ready", worker)

    orin.run(f"systemctl {cure} jtop")
    assert board_once(orin, "ok")["watts"] == 7


def test_a_service_of_another_version_is_named(orin):
    orin.run(
        "mkdir -p /srv/old; cp -r /opt/edged/venv/lib/*/site-packages/jtop /srv/old; "
        "sed -i 's/^__version__.*/__version__ = \"4.3.2\"/' /srv/old/jtop/__init__.py"
    )
    orin.override("jtop.service", *ON_THE_FAKE_ORIN, "Environment=PYTHONPATH=/srv/old")
    orin.run("systemctl restart jtop")

    assert "service is version 4.3.2" in board_once(orin, "mismatched")["detail"]


def test_a_service_that_the_daemon_may_not_open_is_named(orin):
    orin.run("chmod 600 /run/jtop.sock; systemctl restart edged")

    assert "jtop group" in board_once(orin, "forbidden")["detail"]
