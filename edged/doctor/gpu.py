"""Checks CUDA, Triton, the compiler that Triton needs, and TensorRT-LLM, by using each."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile

from edged.backends.trtllm.release import release_refusal
from edged.doctor.findings import Finding
from edged.engine import machine

# Importing torch from an SD card, then compiling, is slow.
_PROBE_SECONDS = 300
_SLOWER = "Without Triton the cuda back end is slower."


def check_cuda(backend: str) -> Finding:
    if backend == "cpu":
        return Finding("skipped", "The back end is set to cpu.")
    gpu = machine.find_gpu()
    if gpu is None and machine.is_jetson():
        return Finding(
            "failed", "The GPU cannot be opened. Join video and render, and install nvidia-jetpack."
        )
    if gpu is None and backend != "auto":
        return Finding("failed", f"{backend} needs an NVIDIA GPU. Install its driver, or use cpu.")
    if gpu is None:
        return Finding("skipped", "There is no NVIDIA GPU, so edged runs on the CPU.")
    torch = f"torch {machine.installed_version('torch')}"
    if problem := probe("torch", "cuda"):
        return Finding(
            "failed",
            f"{torch} cannot use the {gpu.name} ({problem}). "
            "Install a CUDA build of torch for it: see docs/install.md.",
        )
    return Finding("ok", f"{torch} runs on the {gpu.name} ({gpu.architecture})")


def check_compiler() -> Finding:
    # The order in which Triton looks for one.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None or shutil.which(compiler) is None:
        return Finding("warning", f"There is no C compiler. {_SLOWER} Install gcc.")
    result = subprocess.run(
        [compiler, "-fsyntax-only", "-I", sysconfig.get_path("include"), "-x", "c", "-"],
        input=b"#include <Python.h>\n",
        capture_output=True,
    )
    if result.returncode:
        return Finding(
            "warning", f"{compiler} cannot compile Python.h. {_SLOWER} Install python3-dev."
        )
    return Finding("ok", f"{compiler} compiles against Python.h")


def check_triton(device: str = "cuda") -> Finding:
    version = machine.installed_version("triton")
    if version is None:
        return Finding("warning", f"It is not installed. {_SLOWER} Install edged[cuda].")
    if problem := probe("triton", device):
        return Finding(
            "warning",
            f"Triton {version} cannot run a kernel ({problem}). {_SLOWER} "
            "Try another release, then run `edged build`.",
        )
    return Finding("ok", f"Triton {version} runs a kernel")


def check_tensorrt_llm(backend: str) -> Finding:
    version = machine.installed_version("tensorrt_llm")
    is_needed = backend == "trtllm"
    if version is None and not is_needed:
        return Finding("skipped", "It is not installed, and edged works without it.")
    if refusal := release_refusal():
        return Finding("failed" if is_needed else "warning", refusal)
    if problem := probe("tensorrt_llm", "cuda"):
        return Finding(
            "failed" if is_needed else "warning",
            f"TensorRT-LLM {version} cannot be used ({problem}). See docs/install.md.",
        )
    return Finding("ok", f"TensorRT-LLM {version} loads")


def probe(name: str, device: str) -> str | None:
    """Why `edged.doctor.probes` failed, or None. A bad library can abort or hang its process."""
    # Triton's cache would leave files behind, and hide a compiler that has since gone.
    with tempfile.TemporaryDirectory() as cache:
        try:
            result = subprocess.run(
                [sys.executable, "-m", "edged.doctor.probes", name, device],
                env=os.environ | {"TRITON_CACHE_DIR": cache},
                cwd="/",
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return "it hung"
    if result.returncode < 0:
        return f"it crashed: {signal.strsignal(-result.returncode)}"
    if result.returncode:
        return result.stderr.strip().rpartition("\n")[2] or "it failed"
    return None
