"""An Orin's GPU, played by the CPU."""

import torch

from edged.backends import cuda
from edged.engine import machine

ORIN = machine.Gpu("Orin", "sm_87", multiprocessors=8, driver=12060)


class Stream:
    def __init__(self, device=None):
        self.cuda_stream = id(self)

    def synchronize(self):
        pass


def gpu(replace):
    """`replace` is `setattr`, or pytest's, which can be undone."""
    streams = [Stream()]

    def refuse(*arguments):
        raise AssertionError("On Tegra, nothing may be sized from cudaMemGetInfo.")

    replace(machine, "find_gpu", lambda: ORIN)
    replace(cuda, "cuda_device", lambda: torch.device("cpu"))
    replace(torch.cuda, "Stream", Stream)
    replace(torch.cuda, "set_stream", streams.append)
    replace(torch.cuda, "current_stream", lambda: streams[-1])
    replace(torch.cuda, "mem_get_info", refuse)
