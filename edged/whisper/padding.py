"""Cached padding: encode the speech, and reuse a calibration clip's results for the rest of 30 s.

An engine keeps the 1500 audio positions in its own order: first the registers, the padding
positions where the model gathers facts about the whole utterance, then the others by time.
Attention does not care about the order of its keys, so the positions that an utterance needs are
always a prefix (*live*) and the cached ones a suffix, and no kernel needs a mask.

Neighbouring positions of padding say much the same, so the cache holds only the mean of each
`POOL` of them, and attention counts that so many times.
"""

from pathlib import Path

import torch
from torch import Tensor

from edged.whisper.dimensions import AUDIO_POSITIONS, POOL, POOLS, POSITION_SAMPLES
from edged.whisper.ops import Ops
from edged.whisper.weights import Part

MARGIN_POSITIONS = 25
"""Padding after the speech that is live too, since it is where the model sees the speech end."""
FLOOR_POSITIONS = 96
"""Always live, to cover the calibration clip: otherwise its words would sit in the window."""


def write_padding(folder: Path, order: Tensor, memories: dict[str, Tensor]) -> None:
    """`memories` holds each layer's keys and values for the calibration clip, by time."""
    Part({"order": order}).write(folder, "padding")
    for layer, memory in memories.items():
        pools = memory[:, :, :, order[: POOLS * POOL]].unflatten(3, (POOLS, POOL))
        Part({"memory": pools.mean(dim=4)}).write(folder, f"padding.{layer}")


class Padding:
    def __init__(self, order: Tensor, memories: dict[str, Tensor]) -> None:
        self.order = order
        self._memories = memories
        self.places = order.cpu().argsort()
        """Where in `order` each position in time is."""
        # [n] is how long a prefix of `order` holds the first n + 1 positions in time.
        self._prefix: list[int] = (self.places.cummax(dim=0).values + 1).tolist()

    @classmethod
    def none(cls, ops: Ops) -> "Padding":
        """For the full window only."""
        return cls(torch.arange(AUDIO_POSITIONS, device=ops.device), {})

    @classmethod
    def read(cls, folder: Path, ops: Ops, fewest_live: int) -> "Padding":
        """Loads only what lies beyond `fewest_live` positions, which are never cached."""
        order = ops.keep(Part.read(folder, "padding").tensors["order"])
        memories = {}
        for path in folder.glob("padding.*.safetensors"):
            memory = Part.read(folder, path.stem).tensors["memory"][:, :, :, fewest_live // POOL :]
            memories[path.stem.removeprefix("padding.")] = ops.keep(memory, torch.float16)
        return cls(order, memories)

    def live_needed(self, samples: int) -> int:
        positions = -(-samples // POSITION_SAMPLES) + MARGIN_POSITIONS
        return self._prefix[min(max(positions, FLOOR_POSITIONS), AUDIO_POSITIONS) - 1]

    def beyond(self, live: int, layer: str) -> Tensor | None:
        """A layer's keys and values where they are not live: [2, 1, heads, pools, 64]."""
        if live == AUDIO_POSITIONS:
            return None
        return self._memories[layer][:, :, :, live // POOL - POOLS :]
