"""The `cpu` back end: our model in float32, with int8 matrix products."""

import ctypes
import math
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from edged.backends.cpu_attention import X86Attention
from edged.backends.native import NativeBackend
from edged.engine.manifest import Site
from edged.engine.plan import MIB
from edged.jobs import Progress
from edged.whisper.backend import Backend
from edged.whisper.ops import Linear, Ops, finish
from edged.whisper.runner import Runner
from edged.whisper.weights import Matrix

WIDTHS = tuple(range(1, 65))

_ON_X86 = "fbgemm" in torch.backends.quantized.supported_engines

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

# Seven bits, which no processor's sums saturate with.
_LOWEST, _HIGHEST = -64, 63
_FINE_STEPS = 2 * _HIGHEST
# In wider models, which are deeper too, rounding errors pile up in the residual stream.
_WIDEST_IN_ONE_PASS = 1024
_MOST_ROUNDING_ERROR = 0.0025  # As a share of the residual that it is added to.


def _pack(weight: Tensor, scale: Tensor) -> torch.ScriptObject:
    zero_points = torch.zeros(len(scale), dtype=torch.long)
    with warnings.catch_warnings():
        # Deprecated, but what replaces it is slower than float32 without AVX-512.
        warnings.simplefilter("ignore", UserWarning)
        quantised = torch._make_per_channel_quantized_tensor(weight, scale.double(), zero_points, 0)
    packed: torch.ScriptObject = torch.ops.quantized.linear_prepack(quantised, None)
    return packed


def _product(x: Tensor, packed: torch.ScriptObject, seven_bits: bool) -> Tensor:
    product: Tensor = torch.ops.quantized.linear_dynamic(x, packed, seven_bits)
    return product


@cache
def _eight_bits_saturate() -> bool:
    """They do in AVX2's 16-bit sums, to about half of the answer, and do not with VNNI."""
    size, largest = 64, 127
    packed = _pack(torch.full((size, size), largest, dtype=torch.int8), torch.ones(size))
    product = _product(torch.ones(size, size), packed, seven_bits=False)
    return bool(product.min() < 0.99 * size * largest)


def _multiply(x: Tensor, step: Tensor, packed: torch.ScriptObject) -> Tensor:
    """The product of `x / step`, which lies within `_HIGHEST` of zero, to 8 bits or else 7."""
    return _product(x / step, packed, seven_bits=_eight_bits_saturate())


@cache
def _range_row(width: int) -> Tensor:
    """A row that spans the quantiser's range, so that its steps fall on whole numbers."""
    return torch.linspace(_LOWEST, _HIGHEST, width)[None]


class _Levels:
    """Room for one product's input: the rows of `x` in whole steps, and some rows' errors."""

    def __init__(self, x: Tensor, errors: int) -> None:
        rows, width = x.shape
        self._sizes = [rows, errors, 1]
        self._all = x.new_empty(sum(self._sizes), width)
        self.coarse, self.errors, span = self._all.split_with_sizes(self._sizes)
        span.copy_(_range_row(width))

    def multiply(self, packed: torch.ScriptObject) -> tuple[Tensor, ...]:
        """The rows' product, and `_FINE_STEPS` times the errors'."""
        self.errors.mul_(_FINE_STEPS)
        return _product(self._all, packed, seven_bits=True).split_with_sizes(self._sizes)[:2]


def _multiply_twice(x: Tensor, step: Tensor, packed: torch.ScriptObject) -> Tensor:
    """The same to 14 bits: a second row carries the first's error.

    A few rows cost little, since the time goes on reading the weights. It also makes each row
    independent of the others, so that a draft is verified exactly as it would be decoded.
    """
    levels = _Levels(x, len(x))
    torch.round(torch.div(x, step, out=levels.errors), out=levels.coarse)
    levels.errors.sub_(levels.coarse)
    product, errors = levels.multiply(packed)
    return product.add_(errors, alpha=1 / _FINE_STEPS)


def _multiply_some_twice(
    x: Tensor, step: Tensor, packed: torch.ScriptObject, chosen: Tensor
) -> Tensor:
    """To 14 bits in the `chosen` rows, and to 7 in the rest."""
    levels = _Levels(x, len(chosen))
    torch.index_select(torch.div(x, step, out=levels.coarse), 0, chosen, out=levels.errors)
    levels.errors.sub_(levels.coarse.round_().index_select(0, chosen))
    product, errors = levels.multiply(packed)
    return product.index_add_(0, chosen, errors, alpha=1 / _FINE_STEPS)


def _rounding_error(matrix: Matrix) -> float:
    """The length of the error in one row's product, for a step of 1."""
    # An error that is even over a step has a deviation of 1 / sqrt(12) steps.
    return float(matrix.dequantised(torch.float32).norm()) / math.sqrt(12)


class CpuOps(Ops):
    def __init__(self) -> None:
        super().__init__(torch.device("cpu"), torch.float32)
        torch.backends.quantized.engine = "fbgemm" if _ON_X86 else "qnnpack"

    def linear(self, matrix: Matrix, few_rows: bool = False) -> Linear:
        if matrix.weight.is_floating_point():
            return super().linear(matrix, few_rows)
        bias, packed = matrix.bias, _pack(matrix.weight, matrix.scale)
        multiply = _multiply_twice if few_rows else _multiply
        outputs, inputs = matrix.weight.shape
        # No product that widens its input is added to a residual.
        is_watched = not few_rows and _WIDEST_IN_ONE_PASS < outputs <= inputs
        error = _rounding_error(matrix) if is_watched else 0.0

        def apply(x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
            # The product quantises its whole input to one scale. Scaling each row first keeps one
            # loud row from drowning the rest.
            step = x.abs().amax(dim=1, keepdim=True).div_(_HIGHEST).clamp_(min=1e-12)
            if is_watched and residual is not None:
                is_coarse = error * step[:, 0] > _MOST_ROUNDING_ERROR * residual.norm(dim=1)
                product = _multiply_some_twice(x, step, packed, is_coarse.nonzero()[:, 0])
            else:
                product = multiply(x, step, packed)
            return finish(torch.addcmul(bias, product, step, out=product), gelu, residual)

        return apply


class X86Ops(X86Attention, CpuOps):
    """The int8 products, with the quicker attention."""


def best_ops() -> CpuOps:
    return X86Ops() if _ON_X86 else CpuOps()


def prepare(site: Site, report: Callable[[Progress], None]) -> None:
    """The CPU needs nothing beyond the portable part."""


def load(site: Site, poll: Callable[[], None]) -> Backend:
    ops, libc = best_ops(), ctypes.CDLL(None)
    # In the heap, the copies that packing makes would leave holes between the weights.
    libc.mallopt(_M_MMAP_THRESHOLD, MIB // 8)
    backend = NativeBackend(site, ops, Runner(ops.device), WIDTHS, poll)
    # Keep the workspace between layers, instead of faulting each activation in afresh.
    libc.mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
    libc.mallopt(_M_TRIM_THRESHOLD, 256 * MIB)
    return backend
