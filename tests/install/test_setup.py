"""The scripts' shared set-up, with real pip and made-up wheels."""

import subprocess
import sys
import zipfile

import pytest

from tests.install.checkout import CHECKOUT

JETSON_TORCH = "2.5.0a0+872d972e41.nv24.8"


def make_wheel(folder, name, version, *requirements):
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def shell(script):
    script = f". {CHECKOUT}/scripts/setup/common.sh; {script}"
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """An environment with Jetson's torch and numpy, and a folder of newer ones."""
    folder = tmp_path_factory.mktemp("board")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    own = [make_wheel(folder, "torch", JETSON_TORCH), make_wheel(folder, "numpy", "1.26.1")]
    subprocess.run([folder / "venv/bin/pip", "install", "--no-index", *own], check=True)
    own[0].unlink()
    make_wheel(folder, "torch", "2.9.0")
    make_wheel(folder, "numpy", "2.2.0")
    return folder


def install_offline(board, wheel):
    result = shell(f"pip_install {board}/venv --no-index --find-links {board} {wheel}")
    versions = shell(f"version_in {board}/venv torch; version_in {board}/venv numpy").stdout
    assert versions.split() == [JETSON_TORCH, "1.26.1"]
    return result


def test_jetsons_torch_and_numpy_satisfy_what_they_can(board):
    wheel = make_wheel(board, "content", "1", "torch>=2.5.0a0", "numpy>=1.26")
    assert install_offline(board, wheel).returncode == 0


@pytest.mark.parametrize("requirement", ["torch>=2.6", "numpy>=2"])
def test_pip_fails_rather_than_replace_them(board, requirement):
    result = install_offline(board, make_wheel(board, "demanding", "1", requirement))
    assert "conflicting dependencies" in result.stderr


def test_a_tensorrt_llm_wheel_that_does_not_load_is_taken_out_again(board):
    wheel = make_wheel(board, "tensorrt_llm", "0.12.0", "torch==2.9.0")
    project = make_wheel(board, "project", "1")
    on_jetpack_6 = "is_jetpack_6() { true; }; link_tensorrt() { true; }"

    result = shell(f"{on_jetpack_6}; add_tensorrt_llm {board}/venv {wheel} {project}")

    assert result.returncode == 0
    assert f"is not installed: its wheel does not load beside torch {JETSON_TORCH}" in result.stderr
    assert shell(f"version_in {board}/venv tensorrt_llm").stdout == ""


def test_packages_that_are_there_need_no_root():
    result = shell('as_root() { echo "$*"; }; need_packages bash; need_packages bash no-such-one')
    assert result.stdout == "apt-get update -qq\n"
    assert result.stderr == "==> Installing no-such-one\n"
