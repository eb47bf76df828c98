"""Cached padding: encode the speech, and reuse a calibration clip's results for the rest of 30 s.

An engine keeps the 1500 audio positions in its own order: first the registers, the padding
positions where the model gathers facts about the whole utterance, then the others by time.
Attention does not care about the order of its keys, so the positions that an utterance needs are
always a prefix (*live*) and the cached ones a suffix, and no kernel needs a mask.

To the decoder, neighbouring positions of padding say much the same. So its cache holds only the
mean of each `POOL` of them, which attention counts so many times. The encoder's cannot be pooled:
a register looks at its own neighbours.
"""

from pathlib import Path

import torch
from torch import Tensor

from edged.whisper.dimensions import AUDIO_POSITIONS, POOL, POSITION_SAMPLES
from edged.whisper.ops import Ops
from edged.whisper.weights import Part

MARGIN_POSITIONS = 25
"""Padding after the speech that is live too, since it is where the model sees the speech end."""
FLOOR_POSITIONS = 96
"""Always live, to cover the calibration clip: otherwise its words would sit in the window."""


def _pool(layer: str) -> int:
    return POOL if layer.startswith("decoder") else 1


def write_padding(folder: Path, order: Tensor, memories: dict[str, Tensor]) -> None:
    """`memories` holds each layer's keys and values for the calibration clip, by time."""
    Part({"order": order}).write(folder, "padding")
    for layer, memory in memories.items():
        pool = _pool(layer)
        ordered = memory[:, :, :, order[: AUDIO_POSITIONS // pool * pool]]
        pooled = ordered.unflatten(3, (-1, pool)).mean(dim=4)
        Part({"memory": pooled}).write(folder, f"padding.{layer}")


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
            layer = path.stem.removeprefix("padding.")
            memory = Part.read(folder, path.stem).tensors["memory"]
            beyond = memory[:, :, :, fewest_live // _pool(layer) :]
            memories[layer] = ops.keep(beyond, torch.float16)
        return cls(order, memories)

    def live_needed(self, samples: int) -> int:
        positions = -(-samples // POSITION_SAMPLES) + MARGIN_POSITIONS
        return self._prefix[min(max(positions, FLOOR_POSITIONS), AUDIO_POSITIONS) - 1]

    def beyond(self, live: int, layer: str) -> Tensor | None:
        """A layer's keys and values where they are not live: [2, 1, heads, n, 64]."""
        if live == AUDIO_POSITIONS:
            return None
        return self._memories[layer][:, :, :, -((AUDIO_POSITIONS - live) // _pool(layer)) :]
