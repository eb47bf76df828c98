import pytest

from edged.backends.loading import load_transcriber
from edged.build.builder import Builder
from edged.build.selection import select
from edged.jobs import EngineRequest


@pytest.fixture(scope="session")
def site(state_dir):
    selection = select(EngineRequest(state_dir, "tiny", "cpu"))
    return Builder(state_dir, selection, print).fastest()


@pytest.fixture(scope="session")
def transcriber(site):
    return load_transcriber(site)
