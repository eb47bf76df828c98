"""scripts/run, in the checkout that scripts/test has set up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from edged import client
from edged.samples import CHECK_TEXT
from tests.install.checkout import CHECKOUT
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.daemon import until
from tests.rigs.pulse import Microphone

pytestmark = pytest.mark.skipif(
    Path(sys.prefix) != CHECKOUT.resolve() / ".venv", reason="Only scripts/test has set .venv up."
)

RUN = [CHECKOUT / "scripts/run", "--model", "tiny", "--backend", "cpu"]


@pytest.fixture
def variables(state_dir, tmp_path_factory):
    runtime = tmp_path_factory.mktemp("run")
    return os.environ | {"EDGED_STATE_DIR": state_dir, "EDGED_RUNTIME_DIR": runtime}


@pytest.mark.skipif(Path("/dev/snd").exists(), reason="This machine may have a microphone.")
def test_without_a_microphone_it_transcribes_the_sample_and_ends(variables):
    assert words(subprocess.check_output(RUN, env=variables, text=True)) == words(CHECK_TEXT)


def test_with_a_microphone_it_prints_what_is_said_until_stopped(variables, tmp_path):
    daemon = client.Local(variables["EDGED_RUNTIME_DIR"])
    with (
        Microphone(tmp_path, "usb-desk").plug() as desk,
        subprocess.Popen(RUN, env=variables | desk.env, stdout=subprocess.PIPE, text=True) as run,
    ):
        try:
            until(lambda: client.status(daemon).state == "ready")
            desk.play(*[samples_of("door")] * 2)
            assert words(run.stdout.readline()) == words(TEXTS["door"])
        finally:
            run.terminate()
        assert run.stdout.read() == ""  # It returns only once the listener has gone too.
    assert run.returncode == 0


def test_a_daemon_that_cannot_start_ends_it(variables):
    result = subprocess.run([*RUN, "--model", "huge"], env=variables, capture_output=True)
    assert result.returncode == 1
    assert b"There is no model 'huge'" in result.stderr.splitlines()[-1]
