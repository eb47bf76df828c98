"""The operations that the model is made of, in plain PyTorch.

Back ends override them with faster kernels, which are tested against these.
"""

import math
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from edged.whisper.dimensions import AUDIO_POSITIONS, HEAD_SIZE, POOL, POOLS
from edged.whisper.weights import Matrix

NORM_EPSILON = 1e-5


class Linear(Protocol):
    def __call__(self, x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
        """[rows, in] to [rows, out]; then GELU; then plus `residual`."""


class Ops:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = dtype

    @property
    def audio_dtype(self) -> torch.dtype:
        """Of the `audio` that `attend_audio` is given."""
        return self.dtype

    def audio_keys(self, audio: Tensor) -> Tensor:
        """A view of its keys, [batch, heads, 1500, 64], however `attend_audio` has them lie."""
        return audio[0]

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

    def attend(self, query: Tensor, memory: Tensor, cached: Tensor | None = None) -> Tensor:
        """`query` [batch, heads, n, 64] to [batch * n, width].

        `memory` is keys and values, [2, batch, heads, length, 64], and `cached` is more of them.
        """
        return mix(query, memory if cached is None else join_memories([memory, cached], self.dtype))

    def attend_audio(self, query: Tensor, audio: Tensor, live: Tensor) -> Tensor:
        """Each utterance's `audio` holds `live` [batch] keys and values, then the pooled ones."""
        log_weights = audio_log_weights(live).to(query.dtype)
        return mix(query, audio[:, :, :, : log_weights.shape[3]], log_weights)

    def attend_text(self, query: Tensor, own: Tensor, text: Tensor, positions: Tensor) -> Tensor:
        """Writes the tokens' `own` keys and values into `text`, then attends to it causally."""
        text.index_copy_(3, positions, own)
        if self.device.type == "cpu":  # Where reading a position costs no wait.
            text = text[:, :, :, : int(positions[-1]) + 1]
        seen = torch.arange(text.shape[3], device=self.device) <= positions[:, None]
        return mix(query, text, seen)

    def choose(self, logits: Tensor, rules: Tensor, positions: Tensor, record: Tensor) -> None:
        """Records the best token that the rules allow after each position, and its log-probability.

        `logits` is [batch, n, vocabulary] and `record` [batch, 448, 2]. `rules` holds a mask for
        each position, [batch, rules, vocabulary], of which the last serves all later ones.
        """
        masked = rules[:, positions.clamp(max=rules.shape[1] - 1)].add_(logits)
        log_probability, token = masked.log_softmax(dim=2).max(dim=2)
        record[:, 1:].index_copy_(1, positions, torch.stack([token, log_probability], dim=2))


def mix(query: Tensor, memory: Tensor, mask: Tensor | None = None) -> Tensor:
    return join_heads(functional.scaled_dot_product_attention(query, memory[0], memory[1], mask))


def join_memories(memories: list[Tensor], dtype: torch.dtype) -> Tensor:
    """End to end. `torch.cat` would copy twice where it converts."""
    lengths = [memory.shape[3] for memory in memories]
    joined = memories[0].new_empty(*memories[0].shape[:3], sum(lengths), HEAD_SIZE, dtype=dtype)
    for place, memory in zip(joined.split(lengths, dim=3), memories, strict=True):
        place.copy_(memory)
    return joined


def join_heads(mixed: Tensor) -> Tensor:
    """[batch, heads, n, 64] to [batch * n, width]."""
    return mixed.transpose(1, 2).flatten(2).flatten(0, 1)


def audio_log_weights(live: Tensor, block: int = 1) -> Tensor:
    """How much each of the audio's keys counts: [batch, 1, 1, length], in whole `block`s."""
    live = live[:, None, None, None]
    end = live + POOLS - live // POOL
    # Only on the CPU does reading a length cost no wait.
    length = int(end.max()) if live.is_cpu else AUDIO_POSITIONS
    index = torch.arange(-(-length // block) * block, device=live.device)
    return torch.where(index < end, (index >= live) * math.log(POOL), -torch.inf)


def finish(product: Tensor, gelu: bool, residual: Tensor | None) -> Tensor:
    """What follows a `Linear`'s product, in place."""
    if gelu:
        torch.ops.aten.gelu_(product)
    return product if residual is None else product.add_(residual)
