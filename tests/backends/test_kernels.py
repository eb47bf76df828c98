import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# What one block may ask for on compute capability 8.7, by the CUDA programming guide.
ORIN_SHARED_BYTES = 163 * 1024


def launches(mode, **environment):
    program = Path(__file__).with_name("kernel_cases.py")
    output = subprocess.run(
        [sys.executable, program, mode],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    return [json.loads(line) for line in output.splitlines()]


def assert_all_match_float32(results):
    assert len(results) > 40
    # Written this way round so that NaN fails.
    assert [result for result in results if not result["error"] < 2e-3] == []


def test_kernels_match_float32_in_the_interpreter():
    assert_all_match_float32(launches("interpret", TRITON_INTERPRET="1"))


@pytest.mark.gpu
def test_kernels_match_float32_on_the_gpu_at_turbos_shapes():
    assert_all_match_float32(launches("gpu", DISABLE_MMA_V3="1"))


def test_kernels_compile_for_orin_within_its_shared_memory():
    compiled = launches("compile")
    assert len({kernel["kernel"] for kernel in compiled}) == 7
    for kernel in compiled:
        assert kernel["sm_87"] and kernel["cubin"] and kernel["shared"] <= ORIN_SHARED_BYTES
        assert kernel["tensor_cores"] == (kernel["kernel"] in ("linear", "attention"))
