import os
from pathlib import Path

import pytest

from edged.backends.trtllm.release import release_refusal
from edged.engine import machine
from edged.jobs import EngineRequest
from tests.trtllm.processes import edged


@pytest.fixture(scope="session", autouse=True)
def board(pytestconfig):
    if "jetson" not in pytestconfig.option.markexpr:
        pytest.skip("these build real engines, so ask for them with -m jetson")
    if not machine.is_jetson():
        pytest.skip("this is not a Jetson")


@pytest.fixture(scope="session")
def tensorrt_llm_installed():
    if refusal := release_refusal():
        pytest.skip(refusal)


@pytest.fixture(scope="session")
def board_state(tmp_path_factory):
    """JETSON_STATE_DIR keeps the engines, and their logs, from one run to the next."""
    return Path(os.environ.get("JETSON_STATE_DIR") or tmp_path_factory.mktemp("jetson")).absolute()


@pytest.fixture(scope="session", params=["cuda", "trtllm"])
def engine(request, board_state):
    """The request for an engine that `edged build` has made and checked on this board."""
    if request.param == "trtllm":
        request.getfixturevalue("tensorrt_llm_installed")
    model = os.environ.get("JETSON_MODEL", "turbo")
    options = ("--model", model, "--backend", request.param)
    done = edged("build", *options, EDGED_STATE_DIR=str(board_state))
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return EngineRequest(board_state, model, request.param)
