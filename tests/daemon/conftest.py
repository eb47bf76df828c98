import tempfile
from pathlib import Path

import pytest

from tests.rigs.daemon import Daemon


@pytest.fixture
def home():
    """For a virtual microphone's server."""
    with tempfile.TemporaryDirectory(prefix="pulse-") as folder:
        yield Path(folder)


@pytest.fixture
def idle():
    """A daemon that is yet to be started."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def finals_only(idle):
    """A daemon that gives the engine each utterance exactly once."""
    idle.configure(partials=False, early_finals=False)
    return idle
