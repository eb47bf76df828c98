"""The distribution works away from the checkout, whose edged/recipes is only a link."""

import json
import os
import subprocess
import sys

import pytest

from tests.install.checkout import copy_checkout
from tests.recordings import TEXTS, path_of, words

PIP = [sys.executable, "-m", "pip", "--quiet"]


def as_wheel(source):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", source, source], check=True)
    (wheel,) = source.glob("edged-*.whl")
    return wheel


def as_repository(source):
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Everything"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    return f"git+file://{source}"


@pytest.mark.parametrize("packaged", [as_wheel, as_repository])
def test_an_installed_copy_plans_and_transcribes(packaged, state_dir, tmp_path):
    source, site = copy_checkout(tmp_path / "source"), tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, packaged(source)], check=True)
    source.rename(tmp_path / "gone")
    variables = {"PYTHONPATH": site, "EDGED_STATE_DIR": state_dir, "EDGED_RUNTIME_DIR": tmp_path}

    def output(*command):
        return subprocess.check_output(command, cwd="/", env=os.environ | variables, text=True)

    # An editable install would quietly supply whatever the copy lacks.
    assert _shipped(site / "edged") == _shipped(tmp_path / "gone/edged")
    assert output(sys.executable, "-c", "import edged; print(edged.__file__)").startswith(str(site))
    edged = site / "bin/edged"
    plan = json.loads(output(edged, "build", "--plan", "--json", "--module", "orin-nano-8gb"))
    assert (plan["model"], plan["fits"]) == ("turbo", True)
    heard = output(edged, "transcribe", "--model", "tiny", "--backend", "cpu", path_of("door"))
    assert words(heard) == words(TEXTS["door"])


def _shipped(package):
    return {
        os.path.relpath(f"{folder}/{name}", package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }
