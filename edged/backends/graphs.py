"""Replays work as CUDA graphs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from edged.whisper.runner import Runner, Work


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing a dead graph is a CUDA call that would spoil the capture in progress."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class GraphRunner(Runner):
    """All graphs share one pool of workspace, so capture the hungriest first."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        # The default stream cannot be captured. One stream serves for everything, since the
        # allocator keeps separate memory for each.
        if torch.cuda.current_stream() == torch.cuda.default_stream():
            torch.cuda.synchronize()
            torch.cuda.set_stream(torch.cuda.Stream())
        self._pool = torch.cuda.graph_pool_handle()

    def capture(self, work: Work) -> Work:
        work()  # Compiles kernels and plans FFTs, which a capture forbids.
        graph = torch.cuda.CUDAGraph()
        with _no_collection(), torch.cuda.graph(graph, self._pool, torch.cuda.current_stream()):
            work()
        return graph.replay

    def repeat(self, work: Work) -> Iterator[None]:
        """Stays one run ahead of the caller, so that the GPU never waits for the host."""
        earlier, later = torch.cuda.Event(), torch.cuda.Event()
        work()
        earlier.record()
        while True:
            work()
            later.record()
            earlier.synchronize()
            yield
            earlier, later = later, earlier
