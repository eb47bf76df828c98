"""Checks that this user may open the GPU's and the microphones' device files."""

import grp
import os
import pwd
import stat
from pathlib import Path

from edged.doctor.findings import Finding
from edged.engine.machine import ROOT, is_jetson

_DEVICES = ("snd/pcmC*c", "nvidiactl")
_JETSON_DEVICES = ("nvmap", "nvgpu/igpu0/ctrl", "dri/renderD*")


def check_groups(root: Path = ROOT) -> Finding:
    patterns = _DEVICES + _JETSON_DEVICES if is_jetson(root) else _DEVICES
    devices = sorted(path for pattern in patterns for path in (root / "dev").glob(pattern))
    if not devices:
        return Finding("skipped", "There is no sound card or GPU to open.")
    user = _user_name()
    closed = [path for path in devices if not os.access(path, os.R_OK | os.W_OK)]
    if not closed:
        return Finding("ok", f"{user} may open the sound and GPU devices")
    cause = f"{user} may not open {', '.join(map(str, closed))}."
    if groups := sorted(filter(None, set(map(_group_that_opens, closed)))):
        remedy = f"Run `sudo usermod -aG {','.join(groups)} {user}`, then log in or start again."
    else:
        remedy = "No group may either, so correct their udev rules."
    return Finding("failed", f"{cause} {remedy}")


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _group_that_opens(device: Path) -> str | None:
    facts = device.stat()
    if facts.st_gid == 0 or not facts.st_mode & stat.S_IWGRP:
        return None
    try:
        return grp.getgrgid(facts.st_gid).gr_name
    except KeyError:
        return str(facts.st_gid)
