"""Attention on x86 CPUs, where PyTorch's own takes most of a long utterance's time."""

from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from edged.whisper.dimensions import AUDIO_POSITIONS, HEAD_SIZE
from edged.whisper.ops import Ops, audio_log_weights, join_heads, join_memories

# Keys are read this many positions at a time. It divides the window.
_BLOCK = 100
_SCALE = HEAD_SIZE**-0.5
# From this many tokens, it pays to convert the audio's keys and values to float32 first.
_MANY_TOKENS = 6
_HAS_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


def _weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Of `table[rows]`, along the last axis of `rows`.

    This is PyTorch's one quick product of a vector and float16 rows. It sums in float32.
    """
    rows, weights = (x.flatten(0, -2) for x in torch.broadcast_tensors(rows, weights.half()))
    return functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)


def _product(weights: Tensor, table: Tensor) -> Tensor:
    """Rounded as `_weighted_sums` is, so that a draft is verified as it would be decoded."""
    return (weights.half().float() @ table.float()).half()


@lru_cache(1)
def _layout(live: tuple[int, ...], heads: int) -> tuple[Tensor, Tensor, Tensor]:
    """The keys' weights, then the rows of the keys' table and of the values' that are in use."""
    log_weights = audio_log_weights(torch.tensor(live), _BLOCK)
    length = log_weights.shape[3]
    head = torch.arange(len(live) * heads).view(len(live), heads, 1, 1)
    channels = (head * HEAD_SIZE + torch.arange(HEAD_SIZE)) * (AUDIO_POSITIONS // _BLOCK)
    blocks = channels[:, :, :, None] + torch.arange(length // _BLOCK)[:, None]
    return log_weights, blocks, head * AUDIO_POSITIONS + torch.arange(length)


class X86Attention(Ops):
    @property
    def audio_dtype(self) -> torch.dtype:
        """Half the size, since a token's time goes on reading it."""
        return torch.float16

    def audio_keys(self, audio: Tensor) -> Tensor:
        """They lie channel by channel, which makes a query's scores a weighted sum of rows."""
        return audio[0].view(*audio.shape[1:3], HEAD_SIZE, AUDIO_POSITIONS).mT

    def attend(self, query: Tensor, memory: Tensor, cached: Tensor | None = None) -> Tensor:
        if not _HAS_BFLOAT16:
            return super().attend(query, memory, cached)
        parts = [memory] if cached is None else [memory, cached]
        keys, values = join_memories(parts, torch.bfloat16).flatten(1, 2)
        # PyTorch's fused kernel is no quicker in bfloat16. Head by head, the scores stay small.
        heads = zip((query * _SCALE).bfloat16().flatten(0, 1), keys, values, strict=True)
        mixed = torch.stack([(q @ k.T).softmax(dim=1) @ v for q, k, v in heads])
        return join_heads(mixed.view(query.shape)).float()

    def attend_audio(self, query: Tensor, audio: Tensor, live: Tensor) -> Tensor:
        log_weights, blocks, positions = _layout(tuple(live.tolist()), query.shape[1])
        query, length = query * _SCALE, log_weights.shape[3]

        def shares(scores: Tensor) -> Tensor:
            return (scores.view(*query.shape[:3], -1) + log_weights).softmax(dim=3)

        if query.shape[2] >= _MANY_TOKENS:
            scores = _product(query, self.audio_keys(audio).mT[..., :length])
            mixed = _product(shares(scores), audio[1, :, :, :length])
        else:
            scores = _weighted_sums(audio[0].view(-1, _BLOCK), blocks, query[:, :, :, None])
            mixed = _weighted_sums(audio[1].view(-1, HEAD_SIZE), positions, shares(scores))
        return join_heads(mixed.view(query.shape)).float()
