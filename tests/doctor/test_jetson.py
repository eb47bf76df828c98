"""The checks of the board itself, on a made-up root folder."""

import grp
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from edged.doctor.access import check_groups
from edged.doctor.jetson import check_jetpack, check_power_mode

NOBODY = 65534
NANO_MODES = {0: "15W", 1: "25W", 2: "MAXN_SUPER", 3: "7W"}


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


@pytest.fixture
def root():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        write(Path(name, "proc/device-tree/compatible"), "nvidia,p3767-0005\0nvidia,tegra234\0")
        yield Path(name)


@contextmanager
def as_nobody():
    os.setresuid(NOBODY, 0, 0)  # access(2) goes by the real user.
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize(
    ("release", "state", "text"),
    [
        ("# R36 (release), REVISION: 4.3, GCID: 1", "ok", "L4T 36.4.3 on orin-nano-8gb"),
        ("# R39 (release), REVISION: 2.0, GCID: 1", "ok", "L4T 39.2.0"),
        ("# R36 (release), REVISION: 4.7, GCID: 1", "warning", "NvMap error 12"),
        ("# R36 (release), REVISION: 3.0, GCID: 1", "failed", "Flash JetPack 6.1"),
        ("# R35 (release), REVISION: 6.0, GCID: 1", "failed", "Flash JetPack 6.1"),
        ("", "warning", "names no L4T release"),
    ],
)
def test_jetpack(root, release, state, text):
    write(root / "etc/nv_tegra_release", release)
    finding = check_jetpack(root)
    assert finding.state == state
    assert text in finding.detail


@pytest.mark.parametrize(
    ("modes", "current", "state", "text"),
    [
        (NANO_MODES, "MAXN_SUPER", "ok", "MAXN_SUPER"),
        (NANO_MODES, "15W", "warning", "sudo nvpmodel -m 2"),
        ({0: "15W", 1: "7W"}, "15W", "ok", "15W"),
        ({0: "15W", 1: "7W"}, "7W", "warning", "sudo nvpmodel -m 0"),
        ({0: "MAXN", 2: "MODE_30W"}, "MODE_30W", "warning", "sudo nvpmodel -m 0"),
    ],
)
def test_power_mode(root, monkeypatch, modes, current, state, text):
    lines = [f"< POWER_MODEL ID={number} NAME={name} >" for number, name in modes.items()]
    write(root / "etc/nvpmodel.conf", "\n".join(["# < POWER_MODEL ID=9 NAME=MAXN >", *lines]))
    write(root / "nvpmodel", f"#!/bin/sh\necho 'NV Power Mode: {current}'\n", 0o755)
    monkeypatch.setenv("PATH", str(root))
    finding = check_power_mode(root)
    assert finding.state == state
    assert text in finding.detail


def test_a_missing_nvpmodel_is_a_warning(root, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    assert check_power_mode(root).state == "warning"


@pytest.mark.skipif(os.geteuid() != 0, reason="Giving files away needs root.")
def test_closed_devices_name_the_groups_to_join(root):
    for device, group in (("nvmap", "video"), ("snd/pcmC0D0c", "audio")):
        write(root / "dev" / device, mode=0o660)
        os.chown(root / "dev" / device, 0, grp.getgrnam(group).gr_gid)
    assert check_groups(root).state == "ok"
    with as_nobody():
        finding = check_groups(root)
    assert finding.state == "failed"
    assert "sudo usermod -aG audio,video nobody" in finding.detail
