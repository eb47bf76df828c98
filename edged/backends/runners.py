"""How work reaches the device: call by call, or as CUDA graphs."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

Work = Callable[[], None]
"""Reads and writes tensors that outlive it, and takes no decision on the host."""


class Runner:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def capture(self, work: Work) -> Work:
        """`work`, made ready to be run often. It may be run once in the making."""
        return work

    def host_buffer(self, like: Tensor) -> Tensor:
        return torch.zeros(like.shape, dtype=like.dtype, pin_memory=self.device.type == "cuda")

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream().synchronize()

    def repeat(self, work: Work) -> Iterator[None]:
        """Yields each time that one more run of `work` is complete."""
        while True:
            work()
            self.wait()
            yield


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
        with torch.cuda.graph(graph, self._pool, torch.cuda.current_stream()):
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
