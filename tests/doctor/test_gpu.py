"""The GPU checks' real probes, on the CPU and in Triton's interpreter."""

import pytest

from edged.doctor import gpu
from edged.engine import machine


@pytest.fixture
def break_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda name, source: (tmp_path / f"{name}.py").write_text(source)


@pytest.fixture
def orin(monkeypatch):
    monkeypatch.setattr(machine, "find_gpu", lambda: machine.Gpu("Orin", "sm_87", 8, 12060))


def test_a_working_torch_passes_its_probe():
    assert gpu.probe("torch", "cpu") is None


def test_a_torch_without_cuda_fails(orin, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    finding = gpu.check_cuda("auto")
    assert finding.state == "failed"
    assert "cannot use the Orin" in finding.detail
    assert "Install a CUDA build of torch" in finding.detail


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('libcusparseLt.so.0: cannot open')", "libcusparseLt.so.0: cannot open"),
        ("import os; os.abort()", "it crashed: Aborted"),
    ],
)
def test_a_broken_torch_is_quoted(orin, break_library, source, cause):
    break_library("torch", source)
    assert f"({cause})" in gpu.check_cuda("auto").detail


@pytest.mark.parametrize(
    ("is_jetson", "backend", "state"),
    [
        (True, "auto", "failed"),
        (True, "cpu", "skipped"),
        (False, "cuda", "failed"),
        (False, "auto", "skipped"),
    ],
)
def test_no_gpu_fails_only_where_one_is_needed(monkeypatch, is_jetson, backend, state):
    monkeypatch.setattr(machine, "find_gpu", lambda: None)
    monkeypatch.setattr(machine, "is_jetson", lambda: is_jetson)
    assert gpu.check_cuda(backend).state == state


def test_triton_runs_its_kernel(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    finding = gpu.check_triton("cpu")
    assert finding.state == "ok", finding.detail


def test_a_triton_that_cannot_launch_is_a_warning(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    finding = gpu.check_triton("cpu")
    assert finding.state == "warning"
    assert "cannot run a kernel" in finding.detail


def test_the_compiler_and_its_header_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    assert gpu.check_compiler().state == "ok"
    monkeypatch.setattr(gpu.sysconfig, "get_path", lambda _: str(tmp_path))
    assert "Install python3-dev" in gpu.check_compiler().detail
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install gcc" in gpu.check_compiler().detail


def test_tensorrt_llm_is_missed_only_when_chosen(monkeypatch):
    monkeypatch.setattr(machine, "installed_version", lambda _: None)
    assert gpu.check_tensorrt_llm("auto").state == "skipped"
    assert gpu.check_tensorrt_llm("trtllm").state == "failed"
