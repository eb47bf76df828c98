"""`edged doctor` as a user runs it, with a real engine, microphone and daemon."""

import json
import shutil

import pytest

from edged.audio.messages import CAPTURE_MODULE
from tests.recordings import path_of, samples_of
from tests.rigs.daemon import Daemon, until
from tests.rigs.pulse import Microphone

RECORDING = {"default": {"input": str(path_of("door"))}}


def examine(daemon):
    result = daemon.cli("doctor", "--json")
    report = json.loads(result.stdout)
    is_well = all(check["state"] != "failed" for check in report["checks"])
    assert (report["ok"], result.returncode) == (is_well, 0 if is_well else 1)
    return {check["name"]: (check["state"], check["detail"]) for check in report["checks"]}


def test_a_sound_machine_passes(state_dir):
    with Daemon(state_dir, sources=RECORDING) as daemon:
        result = daemon.cli("doctor")
    assert result.returncode == 0
    assert result.stdout.splitlines()[-1].split()[:5] == ["engine", "ok", "tiny", "on", "cpu,"]


def test_each_fault_has_its_remedy_and_nothing_is_built(tmp_path):
    with Daemon(tmp_path, memory_mib=100, sources={"hall": {"input": "unheard-of"}}) as daemon:
        checks = examine(daemon)
    failures = {name: detail for name, (state, detail) in checks.items() if state == "failed"}
    assert failures.keys() == {"microphone hall", "memory", "engine"}
    assert "`edged devices`" in failures["microphone hall"]
    assert "more than the 100 there are" in failures["memory"]
    assert "is not built yet. Run `edged build`" in failures["engine"]
    assert not any(tmp_path.iterdir())


def test_a_corrupt_engine_fails(state_dir, tmp_path):
    shutil.copytree(state_dir / "engines", tmp_path / "engines")
    largest = max(tmp_path.glob("engines/tiny/weights/*"), key=lambda path: path.stat().st_size)
    with largest.open("ab") as file:
        file.write(b"\0")
    with Daemon(tmp_path, sources=RECORDING) as daemon:
        state, detail = examine(daemon)["engine"]
    assert state == "failed"
    assert f"is corrupt ({largest.name}" in detail


@pytest.mark.parametrize(("is_muted", "state"), [(True, "warning"), (False, "ok")])
def test_the_microphone_is_really_heard(state_dir, tmp_path, is_muted, state):
    with (
        Microphone(tmp_path, "desk").plug() as desk,
        Daemon(state_dir, env=desk.env, sources={"default": {"input": "desk"}}) as daemon,
    ):
        if not is_muted:
            desk.play(*[samples_of("story").tolist() * 10] * 2)
        finding = examine(daemon)["microphone"]
    assert finding[0] == state
    assert finding[1].startswith("desk")


def test_a_running_daemon_is_asked_instead(state_dir):
    sources = RECORDING | {"hall": {"input": "unheard-of"}}
    with Daemon(state_dir, CAPTURE_MODULE, sources=sources).start() as daemon:
        until(lambda: daemon.source().state in ("listening", "ended"))
        checks = examine(daemon)
        assert checks["daemon"] == ("ok", f"running as process {daemon.process.pid}")
    states = [checks[name][0] for name in ("microphone", "microphone hall", "memory", "engine")]
    assert states == ["ok", "failed", "ok", "ok"]
