"""The operations that the model is made of, in plain PyTorch.

Back ends override them with faster kernels, which are tested against these.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from edged.whisper.weights import Matrix

NORM_EPSILON = 1e-5


class Linear(Protocol):
    def __call__(self, x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
        """[rows, in] to [rows, out]; then GELU; then plus `residual`."""


class Ops:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = dtype

    def keep(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Our own dense copy of a mapped tensor, on the device. Integers keep their type."""
        dtype = dtype or (self.dtype if tensor.is_floating_point() else tensor.dtype)
        return tensor.to(self.device, dtype, copy=True, memory_format=torch.contiguous_format)

    def keep_matrix(self, matrix: Matrix) -> Matrix:
        scale = self.keep(matrix.scale, torch.float32)
        return Matrix(self.keep(matrix.weight), scale, self.keep(matrix.bias))

    def linear(self, matrix: Matrix, few_rows: bool = False) -> Linear:
        """`matrix` comes from `keep_matrix`. `few_rows` says that it will see tokens, not audio."""

        def apply(x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
            quantised = matrix.weight.dtype == torch.int8
            weight = matrix.dequantised(x.dtype) if quantised else matrix.weight
            return finish(functional.linear(x, weight, matrix.bias), gelu, residual)

        return apply

    def embed(self, table: Matrix, tokens: Tensor, places: Tensor, positions: Tensor) -> Tensor:
        """`tokens` [batch, n] at `positions` [n], to [batch * n, width]."""
        x = torch.addcmul(places[positions], table.weight[tokens], table.scale[tokens, None])
        return x.to(self.dtype).flatten(0, 1)

    def norm(self, weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, NORM_EPSILON)

    def attend(
        self,
        query: Tensor,
        memory: Tensor,
        cached: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """Attention, giving [batch * queries, width].

        `query` is [batch, heads, queries, 64]. `memory` is the keys and the values,
        [2, batch, heads, length, 64], and `cached` is more of them. With `positions` [queries],
        which are consecutive, each query sees the memory up to its own position only.
        """
        if cached is not None:
            memory = torch.cat([memory, cached], dim=3)
        mask = None
        if positions is not None:
            mask = torch.arange(memory.shape[3], device=self.device) <= positions[:, None]
        mixed = functional.scaled_dot_product_attention(query, memory[0], memory[1], mask)
        return mixed.transpose(1, 2).flatten(2).flatten(0, 1)


def finish(product: Tensor, gelu: bool, residual: Tensor | None) -> Tensor:
    """What follows a `Linear`'s product, in place."""
    if gelu:
        torch.ops.aten.gelu_(product)
    return product if residual is None else product.add_(residual)
