"""What only a board can show. Stop edged and other large programs, then `pytest -m jetson -rA`."""

import subprocess
import sys

import numpy as np
import pytest

from edged.engine import machine
from edged.engine.recipes import backend_recipes
from edged.jobs import Done
from tests.recordings import TEXTS, samples_of, words
from tests.trtllm.processes import running_worker

# A first run downloads the model and builds its engines.
pytestmark = [pytest.mark.jetson, pytest.mark.timeout(2 * 3600)]

# MemAvailable is the only count that sees the GPU's share too, and other programs move it.
NOISE_MIB = 100

PACKING = """
import tensorrt_llm, torch
from edged.backends.trtllm.checkpoint import pack
weight = torch.randint(-128, 128, (3840, 1280), dtype=torch.int8)
theirs = torch.ops.trtllm.preprocess_weights_for_mixed_gemm
assert torch.equal(pack(weight), theirs(weight.T.contiguous(), torch.int8, torch.float16))
"""


def hear(worker, samples):
    done = worker.ask(samples)
    assert isinstance(done, Done), done
    print(f"{len(samples) / 16000:.2f} s of audio took {done.seconds * 1000:.0f} ms")
    return words(done.transcripts[0].text)


def test_the_module_and_its_gpu_are_recognised():
    assert machine.find_module() is not None
    assert machine.find_gpu().architecture == "sm_87"


def test_our_int8_layout_is_the_one_tensorrt_llm_makes_on_this_gpu(tensorrt_llm_installed):
    done = subprocess.run([sys.executable, "-c", PACKING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_speech_is_transcribed_by_the_preferred_kernels(engine):
    with running_worker(engine) as worker:
        for name in ("story", "door", "weather"):
            assert hear(worker, samples_of(name)) == words(TEXTS[name])
        assert worker.ready.kernels == backend_recipes()[engine.backend].kernels[0]


def test_odd_lengths_leave_the_engine_sound(engine):
    with running_worker(engine) as worker:
        # The middle four are the frame counts in the public report of an illegal memory access.
        for frames in (1, 2798, 2838, 2926, 2966, 3000):
            hear(worker, np.resize(samples_of("story"), frames * 160))
        assert hear(worker, samples_of("door")) == words(TEXTS["door"])


def test_memory_is_within_the_plan_and_taken_at_start_up(engine):
    before = machine.available_mib()
    with running_worker(engine) as worker:
        at_start = before - machine.available_mib()
        for seconds in range(1, 31):
            hear(worker, np.resize(samples_of("story"), seconds * 16000))
        at_end = before - machine.available_mib()
    print(f"Planned {worker.ready.planned_mib} MiB; used {at_start}, then {at_end}")
    assert at_end <= worker.ready.planned_mib
    assert at_end - at_start <= NOISE_MIB
