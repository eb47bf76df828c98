import shutil
import sys
from pathlib import Path

import pytest
import torch

from edged.engine.manifest import BackendManifest, read_manifest
from edged.engine.store import EngineFolder
from tests.trtllm.processes import edged

STAND_IN = Path(__file__).with_name("stand_in")


@pytest.fixture(scope="session")
def trtllm_state(state_dir, tmp_path_factory):
    """A state folder where `edged build` made a trtllm engine from portable weights alone."""
    folder = tmp_path_factory.mktemp("trtllm")
    shutil.copytree(EngineFolder(state_dir, "tiny").weights, EngineFolder(folder, "tiny").weights)
    done = edged(
        *("build", "--model", "tiny", "--backend", "trtllm"),
        EDGED_STATE_DIR=str(folder),
        PYTHONPATH=str(STAND_IN),
        HF_HOME=str(folder / "no-downloads"),
        HF_HUB_OFFLINE="1",
        OMP_NUM_THREADS="1",
    )
    assert done.returncode == 0, done.stderr
    (folder / "progress.txt").write_text(done.stderr)
    return folder


@pytest.fixture(scope="session")
def site(trtllm_state):
    engine = EngineFolder(trtllm_state, "tiny")
    return engine.site(
        engine.read_weights(), read_manifest(engine.path / "trtllm", BackendManifest)
    )


@pytest.fixture
def orin(monkeypatch):
    """This process and its children have the stand-in installed, and an Orin's GPU."""
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN))
    # On a busy machine, torch's threads spend longer waiting for each other than working.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    import pretend

    pretend.gpu(monkeypatch.setattr)
    yield
    torch.set_num_threads(threads)
    for name in [name for name in sys.modules if name.startswith("tensorrt_llm")]:
        del sys.modules[name]


@pytest.fixture
def fault(monkeypatch, tmp_path):
    """Call it with the name of a way for the stand-in to fail, in any process."""
    monkeypatch.setenv("STAND_IN_FAULT", str(tmp_path / "fault"))
    return (tmp_path / "fault").write_text
