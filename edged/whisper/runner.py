"""How work reaches the device: call by call, unless a back end knows better."""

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
