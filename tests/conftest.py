import os
import subprocess
import sys

import pytest

from edged.engine.machine import find_gpu

# Users of a hub mirror may have set this to years, which httpcore2 cannot wait for. No test
# lasts longer than this anyway.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"


@pytest.fixture(scope="session")
def state_dir(tmp_path_factory):
    """A state folder in which `edged build` has made a whisper-tiny engine for the CPU."""
    folder = tmp_path_factory.mktemp("state")
    command = [sys.executable, "-m", "edged", "build", "--model", "tiny", "--backend", "cpu"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGED_STATE_DIR", str(folder))
        subprocess.run(command, check=True)
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not find_gpu():
        pytest.skip("needs an NVIDIA GPU")
