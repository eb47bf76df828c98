"""Where edged keeps things when no setting says otherwise."""

import os
from pathlib import Path

SYSTEM_CONFIG = Path("/etc/edged/config.toml")
SYSTEM_RUNTIME_DIR = Path("/run/edged")


def default_config() -> Path | None:
    """The user's settings file if there is one, else the system's, else None."""
    own = _xdg("XDG_CONFIG_HOME", ".config") / "edged" / "config.toml"
    # Unlike Path.exists, this does not raise where the home folder is closed to us.
    return next((path for path in (own, SYSTEM_CONFIG) if os.access(path, os.F_OK)), None)


def default_state_dir() -> Path:
    return _from_systemd("STATE_DIRECTORY") or _xdg("XDG_STATE_HOME", ".local/state") / "edged"


def default_runtime_dir() -> Path:
    if folder := _from_systemd("RUNTIME_DIRECTORY"):
        return folder
    session = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    if os.access(session, os.W_OK):
        return session / "edged"
    # Not /tmp, which may be on the disk: the history of transcripts lives here.
    return Path(f"/dev/shm/edged-{os.getuid()}")


def _from_systemd(variable: str) -> Path | None:
    # An app that runs as a service of its own has these variables too, naming its own folders.
    folder = Path(os.environ.get(variable, ""))
    return folder if folder.name == "edged" else None


def _xdg(variable: str, under_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / under_home).absolute()
