"""Who can reach the sockets."""

import os
import socket
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from edged import client
from edged.client import Final, Heartbeat, Remote, UnreachableError, control
from edged.client.calls import Call, wait
from edged.keys import create_key_file
from edged.protocol import DOORS, Transcribe, Transcribed
from tests.rigs.daemon import PATIENCE_SECONDS, Daemon, free_ports, take


@pytest.fixture(scope="module")
def secured():
    """A daemon on CURVE, and an address of it for each kind of client."""
    with Daemon() as daemon:
        url = f"tcp://127.0.0.1:{free_ports()}"
        names = ("server", "subscriber", "controller", "stranger")
        keys = {name: create_key_file(daemon.folder / name).public for name in names}
        daemon.configure(
            tcp=url,
            key_file="server",
            subscriber_keys=[keys["subscriber"]],
            controller_keys=[keys["controller"]],
        )
        remotes = {name: Remote(url, keys["server"], daemon.folder / name) for name in names}
        remotes["keyless"] = Remote(url)
        remotes["misled"] = Remote(url, keys["stranger"], daemon.folder / "subscriber")
        yield daemon.start(), remotes


def transcribe(address):
    with closing(Call(address, Transcribe(), bytes(400))) as call:
        wait(call.sockets, PATIENCE_SECONDS)
        return call.reply(Transcribed).text


def test_only_listed_keys_hear_anything(secured):
    daemon, remotes = secured
    refused = [remotes[name] for name in ("stranger", "keyless", "misled")]
    outside = daemon.subscribe(*refused)
    inside = daemon.join(remotes["subscriber"])
    daemon.say("door")
    assert "heard" in take(inside, Final)[-1].text
    take(inside, Heartbeat)
    assert outside.receive(0) is None
    for remote in refused:
        with pytest.raises(UnreachableError):
            client.status(remote)


def test_a_subscriber_key_cannot_control(secured):
    _, remotes = secured
    assert client.status(remotes["subscriber"]).state == "ready"
    with pytest.raises(UnreachableError, match="Check the keys"):
        transcribe(remotes["subscriber"])
    assert transcribe(remotes["controller"]) == "heard 100 samples"
    with pytest.raises(UnreachableError, match="Check the keys"):
        control.mute(address=remotes["subscriber"])
    assert control.mute(address=remotes["controller"]).sources == ("default",)
    assert control.unmute(address=remotes["controller"]).sources == ()


def test_the_cli_makes_keys_and_connects_with_them(secured):
    daemon, remotes = secured
    server_key = daemon.cli("keys", daemon.folder / "server").stdout.strip()
    options = ["--connect", remotes["server"].url, "--server-key", server_key, "--key-file"]
    assert daemon.cli("status", *options, daemon.folder / "subscriber").returncode == 0
    assert len(daemon.cli("keys", daemon.folder / "new").stdout.strip()) == 40
    assert stat.S_IMODE((daemon.folder / "new").stat().st_mode) == 0o600
    assert "Check the keys" in daemon.cli("status", *options, daemon.folder / "new").stderr


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "tcp needs key_file and subscriber_keys"),
        ({"key_file": "k", "subscriber_keys": ["short"]}, "not a public key"),
        ({"tcp_open": True, "key_file": "k"}, "would ignore the keys"),
    ],
)
def test_tcp_is_never_open_by_accident_even_on_loopback(idle, settings, said):
    idle.configure(tcp=f"tcp://127.0.0.1:{free_ports()}", **settings)
    assert idle.launch().process.wait() == 1
    (line,) = idle.log.splitlines()
    assert said in line


def test_open_tcp_gives_no_control(idle):
    port = free_ports()
    idle.configure(tcp=f"tcp://127.0.0.1:{port}", tcp_open=True)
    idle.start()
    assert client.status(Remote(idle.settings["tcp"])).state == "ready"
    assert "Anyone who can reach" in idle.log
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port + 2))


def test_by_default_the_sockets_are_the_owners_and_nothing_else_is_kept(idle):
    idle.runtime.mkdir()
    idle.runtime.chmod(0o777)
    previous = os.umask(0)
    try:
        idle.start()
    finally:
        os.umask(previous)
    events = idle.join()
    idle.say("door")
    take(events, Final)

    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in idle.runtime.iterdir()}
    assert modes == dict.fromkeys([*DOORS, "lock", "history.db"], 0o600)
    assert not (idle.folder / "state").exists()
    ours = {str(fd.readlink()) for fd in Path(f"/proc/{idle.process.pid}/fd").iterdir()}
    tcp = Path("/proc/net/tcp").read_text().splitlines()[1:]
    assert not ours & {f"socket:[{line.split()[9]}]" for line in tcp}

    second = idle.cli("run")
    assert second.returncode == 1 and "already running" in second.stderr
    assert len(second.stderr.splitlines()) == 1 and idle.status().state == "ready"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
@pytest.mark.parametrize("control_group", [None, "video"])
def test_the_group_has_the_sockets_and_control_can_go_to_another(idle, control_group):
    def doors_of(group):
        become = ["setpriv", "--reuid=65534", f"--regid={group}", "--clear-groups", "test", "-w"]
        return {door for door in DOORS if not subprocess.call([*become, idle.runtime / door])}

    # Stands in for the edged group, which a test must not create.
    idle.env["DOUBLE_GROUP"] = "audio"
    if control_group:
        idle.configure(control_group=control_group)
    idle.start(identity=["--regid=audio", "--clear-groups"])
    idle.folder.chmod(0o755)
    idle.runtime.chmod(0o755)
    assert doors_of("video") == ({"control"} if control_group else set())
    assert doors_of("audio") == set(DOORS) - doors_of("video")
    assert doors_of("65534") == set()
