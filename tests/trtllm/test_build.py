"""Choosing the back end, planning it, and running trtllm-build."""

import json
import re
from dataclasses import replace

import pytest

from edged import channel
from edged.backends import trtllm
from edged.backends.trtllm.build import log_path
from edged.build.selection import select
from edged.engine import machine
from edged.engine.plan import MIB
from edged.engine.store import EngineFolder
from edged.errors import EdgedError
from edged.jobs import EngineRequest, Progress
from tests.rigs.daemon import is_alive, until
from tests.trtllm.processes import edged


def install(folder, version, profiler=""):
    """A release of TensorRT-LLM that cannot be imported."""
    (folder / "tensorrt_llm").mkdir()
    (folder / "tensorrt_llm/__init__.py").write_text("from cuda import cudart_of_another_age")
    (folder / "tensorrt_llm/profiler.py").write_text(profiler)
    metadata = folder / f"tensorrt_llm-{version}.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: tensorrt-llm\nVersion: {version}\n")


@pytest.fixture
def engine(site, tmp_path):
    """The portable part, in a state folder of its own."""
    engine = EngineFolder(tmp_path, "tiny")
    engine.path.mkdir(parents=True)
    engine.weights.symlink_to(site.weights)
    return engine


@pytest.mark.parametrize(
    ("version", "named"),
    [
        ("0.12.0", "Plain TensorRT-LLM 0.12.0 "),
        ("0.17.0.dev2024121700", "TensorRT-LLM 0.17.0.dev2024121700 "),
        ("1.3.0", "TensorRT-LLM 1.3.0 "),
    ],
)
def test_other_releases_are_refused_by_name(orin, monkeypatch, tmp_path, version, named):
    install(tmp_path, version)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EdgedError, match=f"^{named}.*v0.12.0-jetson.*--backend cuda"):
        select(EngineRequest(tmp_path, backend="trtllm"))
    assert select(EngineRequest(tmp_path)).backends == ("cuda",)


def test_a_refusal_comes_before_any_download(tmp_path):
    install(tmp_path, "1.3.0")
    folders = {"EDGED_STATE_DIR": str(tmp_path / "state"), "HF_HOME": str(tmp_path / "hub")}
    done = edged("build", "--backend", "trtllm", PYTHONPATH=str(tmp_path), **folders)
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert "TensorRT-LLM 1.3.0" in line
    assert not (tmp_path / "state").exists() and not (tmp_path / "hub").exists()


def test_a_gpu_that_packs_weights_differently_is_refused(orin, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "find_gpu", lambda: machine.Gpu("H100", "sm_90", 132, 12060))
    with pytest.raises(EdgedError, match=r"sm_90.*--backend cuda"):
        select(EngineRequest(tmp_path, backend="trtllm"))


def test_a_library_that_cannot_be_imported_is_one_line(orin, site, monkeypatch, tmp_path):
    install(tmp_path, "0.12.0+cu126", profiler="on_jetson_l4t = True")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EdgedError, match=r"cannot be imported \(.*cuda.*\); see docs"):
        trtllm.load(site, poll=lambda: None)


def test_auto_adds_trtllm_after_the_back_end_that_is_quick_to_build(orin, tmp_path):
    assert select(EngineRequest(tmp_path)).backends == ("cuda", "trtllm")


def test_the_plan_for_turbo_is_itemised_without_the_library():
    done = edged("build", "--plan", "--json", "--backend", "trtllm", "--module", "orin-nano-8gb")
    plan = json.loads(done.stdout)
    assert (plan["fits"], plan["model"], plan["batch"]) == (True, "turbo", 1)
    bases = {item["name"]: item["basis"] for item in plan["serving"]}
    assert "padding cache" not in bases and "CUDA graphs" not in bases
    assert (bases["weights"], bases["workspace"]) == ("computed", "assumed")
    assert {item["basis"] for item in plan["building"]} == {"assumed"}


def test_the_planned_weights_are_those_written(site):
    written = sum(path.stat().st_size for path in site.folder.glob("*/rank0.engine")) / MIB
    (planned,) = (item.mib for item in site.plan.serving if item.name == "weights")
    assert written <= planned < written + 2


def test_each_engine_is_built_in_its_own_process_with_progress_and_a_log(site, trtllm_state):
    progress = (trtllm_state / "progress.txt").read_text()
    processes = set()
    for stack in ("encoder", "decoder"):
        log = trtllm_state / f"logs/trtllm-tiny-{stack}.log"
        assert f"Building the TensorRT-LLM {stack}" in progress and str(log) in progress
        assert "--paged_kv_cache=disable" in log.read_text()
        processes.add(re.search(r"in process (\d+)", log.read_text())[1])
    assert len(processes) == 2
    kept = {path.name for path in site.folder.iterdir()}
    assert kept == {"encoder", "decoder", "manifest.json"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("error", r"failed on the encoder \(AssertionError: Engine building failed"),
        ("memory", "ran out of memory on the encoder"),
        ("killed", "killed, probably for memory"),
        ("no engine", "it wrote no engine"),
    ],
)
def test_a_failed_build_says_why_and_keeps_its_log(orin, site, engine, fault, name, message):
    fault(name)
    with pytest.raises(EdgedError, match=message) as raised, engine.staging("trtllm") as folder:
        trtllm.prepare(replace(site, weights=engine.weights, folder=folder), lambda progress: None)
    (log,) = engine.path.parents[1].glob("logs/*")
    assert str(log) in str(raised.value) and "\n" not in str(raised.value)
    assert "Build TensorRT engine" in log.read_text()
    assert not folder.exists() and not (engine.path / "trtllm").exists()


def test_trtllm_build_dies_with_its_parent(orin, site, engine, fault, tmp_path):
    fault("hang")
    site = replace(site, weights=engine.weights, folder=tmp_path)
    parent, connection = channel.spawn("edged.build.isolation")
    try:
        link = channel.Channel(connection)
        link.send(("prepare_backend", (site,)))
        while isinstance(message := link.receive(), Progress) and "timing" not in message.text:
            pass
        assert isinstance(message, Progress), message
        log = log_path(site, "encoder").read_text()
        compiler = int(re.search(r"in process (\d+)", log)[1])
        assert is_alive(compiler)
    finally:
        parent.kill()
        parent.wait()
        connection.close()
    until(lambda: not is_alive(compiler))
