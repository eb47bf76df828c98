"""A strict stand-in for TensorRT-LLM v0.12.0-jetson, with its arithmetic done on the CPU.

It has trtllm-build and `Session`, and nothing else: no executor, no ModelRunnerCpp, no sampler.
test_contract.py holds it to the real source. STAND_IN_FAULT names a file; while that exists,
its text chooses a way to fail.
"""

import os
from pathlib import Path

print("[TensorRT-LLM] TensorRT-LLM version: 0.12.0")


def torch_dtype_to_trt(dtype):
    return str(dtype).removeprefix("torch.")


def fault():
    path = Path(os.environ.get("STAND_IN_FAULT", ""))
    return path.read_text() if path.is_file() else None
