"""The `cpu` back end: our model in float32, with int8 matrix products."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from edged.backends.interface import Backend
from edged.backends.native import NativeBackend
from edged.backends.runners import Runner
from edged.engine.manifest import Site
from edged.jobs import Progress
from edged.whisper.ops import Linear, Ops, finish
from edged.whisper.weights import Matrix

WIDTHS = tuple(range(1, 65))


class CpuOps(Ops):
    def __init__(self) -> None:
        super().__init__(torch.device("cpu"), torch.float32)

    def linear(self, matrix: Matrix, few_rows: bool = False) -> Linear:
        if matrix.weight.dtype != torch.int8:
            return super().linear(matrix, few_rows)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            weight = torch._make_per_channel_quantized_tensor(
                matrix.weight, matrix.scale.double(), torch.zeros(len(matrix.scale)).long(), 0
            )
        packed = torch.ops.quantized.linear_prepack(weight, None)
        bias = matrix.bias

        def apply(x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
            scale = x.abs().amax(dim=1, keepdim=True)
            product = torch.ops.quantized.linear_dynamic(x / scale, packed, True)
            return finish(torch.addcmul(bias, product, scale), gelu, residual)

        return apply


def prepare(site: Site, report: Callable[[Progress], None]) -> None:
    """The CPU needs nothing beyond the portable part."""


def load(site: Site, poll: Callable[[], None]) -> Backend:
    ops = CpuOps()
    return NativeBackend(site, ops, Runner(ops.device), WIDTHS, poll)
