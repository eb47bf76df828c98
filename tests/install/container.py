"""A fresh Debian machine with a real systemd, under systemd-nspawn. Needs root."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.rigs.daemon import until

SUITE = "bookworm"
PACKAGES = "ca-certificates,dbus,procps,sudo,systemd"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# What lets this machine reach its package index and the model hub.
NETWORK = {
    name: value
    for name, value in os.environ.items()
    if re.fullmatch(r"PIP_\w+|HF_HUB_(?!CACHE)\w+|HF_ENDPOINT|(?i:\w+_proxy)", name)
} | {"SSL_CERT_FILE": CERTIFICATES, "PIP_CERT": CERTIFICATES}


class Container:
    def __init__(self, init_pid):
        self._init_pid = init_pid

    def run(self, script, user="root", check=True):
        variables = NETWORK | {"PATH": SEARCH_PATH, "LANG": "C.UTF-8", "DPKG_FORCE": "unsafe-io"}
        command = ["nsenter", "--target", self._init_pid, "--all", "env", "-i"]
        command += [f"{name}={value}" for name, value in variables.items()]
        command += ["runuser", "--user", user, "--", "bash", "-ec", f"cd; {script}"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert not (check and result.returncode), f"{script}\n{result.stdout}\n{result.stderr}"
        return result

    def output(self, script, user="root"):
        return self.run(script, user).stdout.strip()

    def path(self, inside):
        return Path(f"/proc/{self._init_pid}/root{inside}")

    def write(self, inside, text, mode=0o644):
        _write(self.path(inside), text, mode)

    def override(self, unit, *lines):
        self.write(f"/etc/systemd/system/{unit}.d/test.conf", "\n".join(["[Service]", *lines, ""]))
        self.run("systemctl daemon-reload")


def _write(path, text, mode):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def _base_system():
    """Kept between runs, since it takes a minute to make."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    base = cache / "edged-tests" / f"{SUITE}-{PACKAGES}"
    if not base.exists():
        unfinished = base.with_name("unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        command = ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", SUITE, unfinished]
        # Its mounts end with the namespace, even if it is interrupted.
        subprocess.run(
            ["unshare", "--mount", *command],
            env=os.environ | {"DPKG_FORCE": "unsafe-io"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        unfinished.rename(base)
    return base


def _network_files(folder):
    """A tree to lay over the base system."""
    assignments = " ".join(f'"{name}={value}"' for name, value in NETWORK.items())
    shared = ("/etc/hosts", "/etc/resolv.conf", CERTIFICATES)
    files = {name: Path(name).read_text() for name in shared}
    files["/etc/systemd/system.conf"] = f"[Manager]\nDefaultEnvironment={assignments}\n"
    # So that they outlast the next update-ca-certificates.
    files["/usr/local/share/ca-certificates/host.crt"] = files[CERTIFICATES]
    for name, text in files.items():
        _write(folder / name.lstrip("/"), text, 0o644)
    return folder


@contextmanager
def _own_cgroups():
    """Or the container's systemd would take over the cgroups that we are in."""
    top = Path("/sys/fs/cgroup")
    hierarchies = [top / name for name in ("systemd", "unified") if (top / name).is_dir()] or [top]
    groups = [hierarchy / f"edged-test-{os.getpid()}" for hierarchy in hierarchies]
    for group in groups:
        group.mkdir()
    try:
        yield groups
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


def _init_of(nspawn):
    assert nspawn.poll() is None, "systemd-nspawn did not start."
    command = ["pgrep", "--parent", str(nspawn.pid), "--exact", "systemd"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@contextmanager
def booted(folder):
    """Its files are in memory, in a mount namespace of its own, so they go when it does."""
    root = folder / "root"
    root.mkdir()
    wheels = [link for link in NETWORK.get("PIP_FIND_LINKS", "").split() if Path(link).is_dir()]
    boot = ["systemd-nspawn", "--quiet", "--boot", f"--directory={root}", "--register=no"]
    boot += ["--keep-unit", "--link-journal=no", "--resolv-conf=off", "--console=passive"]
    boot += [f"--bind-ro={link}" for link in wheels]
    commands = [
        ["mount", "-t", "tmpfs", "tmpfs", str(root)],
        ["cp", "--archive", f"{_base_system()}/.", str(root)],
        ["cp", "--recursive", f"{_network_files(folder / 'network')}/.", str(root)],
        ["mount", "-t", "tmpfs", "tmpfs", "/run"],
        ["exec", *boot],
    ]
    with _own_cgroups() as groups:
        steps = [f"echo $$ > {group}/cgroup.procs" for group in groups]
        script = ";".join([*steps, *map(shlex.join, commands)])
        nspawn = subprocess.Popen(
            ["setpriv", "--pdeathsig=TERM", "unshare", "--mount", "sh", "-ec", script],
            stdin=subprocess.DEVNULL,
        )
        try:
            container = Container(until(lambda: _init_of(nspawn)))
            ask = "systemctl is-active multi-user.target"
            until(lambda: container.run(ask, check=False).returncode == 0)
            yield container
        finally:
            nspawn.terminate()
            nspawn.wait()
