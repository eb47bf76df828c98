"""A Triton kernel that needs the whole tool chain and nothing of an engine."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def count(numbers: tl.tensor, size: tl.constexpr) -> None:
    offsets = tl.arange(0, size)
    tl.store(numbers + offsets, offsets)
