"""Replays work as CUDA graphs."""

from collections.abc import Iterator

import torch

from edged.whisper.runner import Runner, Work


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
