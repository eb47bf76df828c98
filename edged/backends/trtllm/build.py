"""Builds the encoder's engine and then the decoder's, each in a process of its own."""

import ctypes
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edged import channel
from edged.backends.trtllm.checkpoint import write_checkpoint
from edged.backends.trtllm.recipe import ENGINE_FILE, Stack, recipe
from edged.engine.manifest import Site
from edged.errors import EdgedError
from edged.jobs import Progress

_COMPILER_MODULE = "edged.backends.trtllm.compiler"
# TensorRT gives no fraction, so progress is the last of these that its log has reached.
_STAGES = {
    "": "reading the checkpoint",
    "Build TensorRT engine": "timing kernels, which can take many minutes",
    "Serializing engine": "saving",
}
_REPORT_SECONDS = 1
_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|MemoryError|bad_alloc|NvMap.*error 12", re.IGNORECASE)
_LONGEST_QUOTE = 200


def build_engines(site: Site, report: Callable[[Progress], None]) -> None:
    for stack in recipe().flags:
        # Beside the engine, since /tmp may be memory.
        with TemporaryDirectory(dir=site.folder) as scratch:
            report(Progress(f"Writing the TensorRT-LLM {stack}'s checkpoint"))
            write_checkpoint(site.weights, site.dimensions, stack, Path(scratch))
            # glibc would keep the freed tensors' pages, which the compiler needs.
            ctypes.CDLL(None).malloc_trim(0)
            _compile(stack, Path(scratch), site.folder / stack, log_path(site, stack), report)


def log_path(site: Site, stack: Stack) -> Path:
    """In the state folder, outside engines/, where all that a failed build made is deleted."""
    model_folder = site.weights.parent
    return model_folder.parents[1] / "logs" / f"trtllm-{model_folder.name}-{stack}.log"


def build_arguments(stack: Stack, checkpoint: Path, output: Path) -> list[str]:
    paths = {
        "checkpoint_dir": checkpoint,
        "output_dir": output,
        # The default is in the working folder, which a service cannot write to.
        "output_timing_cache": checkpoint / "timing.cache",
    }
    return [f"--{name}={value}" for name, value in (paths | recipe().flags[stack]).items()]


def _compile(
    stack: Stack, checkpoint: Path, output: Path, log: Path, report: Callable[[Progress], None]
) -> None:
    arguments = build_arguments(stack, checkpoint, output)
    log.parent.mkdir(exist_ok=True)
    log.write_text(f"trtllm-build {' '.join(arguments)}\n")
    with log.open("a") as file, channel.run_child(_COMPILER_MODULE, file.fileno()) as (child, link):
        report(Progress(f"The log of trtllm-build is {log}"))
        with suppress(ConnectionError):  # It has died already, and its log says why.
            link.send(arguments)
        while child.returncode is None:
            text = log.read_text(errors="replace")
            stage = [stage for sign, stage in _STAGES.items() if sign in text][-1]
            report(Progress(f"Building the TensorRT-LLM {stack}: {stage}"))
            with suppress(subprocess.TimeoutExpired):
                child.wait(_REPORT_SECONDS)
    if child.returncode or not (output / ENGINE_FILE).exists():
        raise EdgedError(_failure(stack, child.returncode, log))


def _failure(stack: Stack, status: int, log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()[1:]
    # TensorRT's warnings also speak of memory, when it merely skips a kernel that needs too much.
    errors = [line for line in lines if "[W]" not in line and "error" in line.lower()]
    if status == -signal.SIGKILL or any(map(_OUT_OF_MEMORY.search, errors)):
        cause = "was killed, probably for memory," if status < 0 else "ran out of memory"
        return (
            f"trtllm-build {cause} on the {stack} (see {log}); stop other programs, "
            "choose a smaller model, or pass --backend cuda."
        )
    if status < 0:
        cause = signal.strsignal(-status) or f"signal {-status}"
    elif status:
        cause = errors[-1].strip()[:_LONGEST_QUOTE] if errors else f"exit status {status}"
    else:
        cause = "it wrote no engine"
    return f"trtllm-build failed on the {stack} ({cause}); read {log}, or pass --backend cuda."
