"""The `cuda` back end: our model in float16, on Triton kernels, replayed as CUDA graphs."""

import ctypes
from collections.abc import Callable

import msgspec
import numpy as np
import torch

from edged.backends.graphs import GraphRunner
from edged.backends.native import NativeBackend
from edged.backends.tiles import Tile
from edged.engine.manifest import Site
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE, Progress
from edged.whisper.backend import Backend
from edged.whisper.decoding import GreedyDecoder
from edged.whisper.lexicon import Lexicon
from edged.whisper.ops import Ops

WIDTHS = (1, 4, 16, 32)
_TILES = "tiles.json"
_TYPICAL_SAMPLES = 8 * SAMPLE_RATE  # What the decoder is tuned for.
_LIMIT_STACK_SIZE = 0  # From CUlimit, in cuda.h.


def cuda_device() -> torch.device:
    if not torch.cuda.is_available():
        raise EdgedError(
            f"torch {torch.__version__} cannot use this GPU; install a CUDA build of torch "
            "(on a Jetson, NVIDIA's own), or pass --backend cpu."
        )
    torch.cuda.synchronize()  # Makes the context, and makes it current.
    # A context sets aside 1 KiB of stack for every thread that the GPU could run. The driver
    # raises the limit again for any kernel that needs more.
    ctypes.CDLL("libcuda.so.1").cuCtxSetLimit(_LIMIT_STACK_SIZE, ctypes.c_size_t(0))
    return torch.device("cuda")


def prepare(site: Site, report: Callable[[Progress], None]) -> None:
    if site.kernels != "triton":
        return
    from edged.backends.tuning import RecordingOps, TuningRunner

    ops = RecordingOps(cuda_device())
    runner = TuningRunner(ops, lambda: report(Progress("Tuning kernels")))
    backend = NativeBackend(site, ops, runner, WIDTHS, poll=lambda: None)
    for slot in reversed(range(backend.slots)):
        backend.encode(np.zeros(_TYPICAL_SAMPLES, np.float32), slot, full_window=False)
    GreedyDecoder(backend, Lexicon(site.weights), poll=lambda: None)
    (site.folder / _TILES).write_bytes(msgspec.json.encode(ops.tuned))


def load(site: Site, poll: Callable[[], None]) -> Backend:
    device = cuda_device()
    ops = Ops(device, torch.float16)
    if site.kernels == "triton":
        from edged.backends.triton_ops import TritonOps

        tiles = msgspec.json.decode((site.folder / _TILES).read_bytes(), type=dict[str, Tile])
        ops = TritonOps(device, tiles)
    return NativeBackend(site, ops, GraphRunner(device), WIDTHS, poll)
