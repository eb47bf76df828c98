"""Checks the board's JetPack release and power mode."""

import re
import subprocess
from pathlib import Path

from edged.doctor.findings import NOT_A_JETSON, Finding
from edged.engine.machine import ROOT, find_module, is_jetson
from edged.errors import first_line

_OLDEST_L4T = (36, 4, 0)
_L4T_WITH_NVMAP_FAULT = (36, 4, 7)


def check_jetpack(root: Path = ROOT) -> Finding:
    if not is_jetson(root):
        return NOT_A_JETSON
    path = root / "etc/nv_tegra_release"
    text = path.read_text(errors="replace") if path.exists() else ""
    found = re.match(r"# R(\d+) .*?REVISION: (\d+)\.(\d+)", text)
    if not found:
        return Finding("warning", f"{path} names no L4T release. Install nvidia-l4t-core.")
    release, name = tuple(map(int, found.groups())), f"L4T {'.'.join(found.groups())}"
    if release < _OLDEST_L4T:
        return Finding("failed", f"{name} is too old. Flash JetPack 6.1 (L4T 36.4) or later.")
    if release == _L4T_WITH_NVMAP_FAULT:
        return Finding(
            "warning",
            f"{name} can refuse large allocations (NvMap error 12). Upgrade to JetPack 6.2.2.",
        )
    if module := find_module(root):
        return Finding("ok", f"{name} on {module}")
    return Finding("warning", f"{name}, but not on an Orin. Read `edged build --plan` first.")


def check_power_mode(root: Path = ROOT) -> Finding:
    if not is_jetson(root):
        return NOT_A_JETSON
    try:
        answer = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=10)
        settings = (root / "etc/nvpmodel.conf").read_text(errors="replace")
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding("warning", f"It is unknown ({first_line(error)}). Try `sudo nvpmodel -q`.")
    modes = {
        name: number
        for number, name in re.findall(r"^< *POWER_MODEL ID=(\d+) NAME=(\w+)", settings, re.M)
    }
    current = re.search(r"NV Power Mode: (\w+)", answer.stdout)
    if not current or not modes:
        return Finding("warning", "nvpmodel names no mode. Try `sudo nvpmodel -q`.")
    fastest = max(modes, key=_watts)
    if _watts(current[1]) >= _watts(fastest):
        return Finding("ok", current[1])
    return Finding(
        "warning",
        f"{current[1]} holds the GPU back. If the supply and cooling allow {fastest}, "
        f"run `sudo nvpmodel -m {modes[fastest]}`.",
    )


def _watts(mode: str) -> float:
    """Modes have names such as 15W, MODE_30W and MAXN_SUPER, which has no cap."""
    if "MAXN" in mode:
        return float("inf")
    cap = re.search(r"(\d+)W", mode)
    return int(cap[1]) if cap else 0
