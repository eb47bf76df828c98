"""Our own model as a back end. `cpu` and `cuda` differ only in their `Ops` and their `Runner`."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from edged.engine.manifest import Site
from edged.jobs import MAX_JOB_SAMPLES, Samples
from edged.whisper.backend import Skim, width_for
from edged.whisper.dimensions import AUDIO_POSITIONS, POSITION_SAMPLES
from edged.whisper.features import LogMel
from edged.whisper.model import Decoder, Encoder
from edged.whisper.ops import Ops
from edged.whisper.padding import Padding
from edged.whisper.runner import Runner


class NativeBackend:
    def __init__(
        self,
        site: Site,
        ops: Ops,
        runner: Runner,
        widths: tuple[int, ...],
        poll: Callable[[], None],
    ) -> None:
        self.runner = runner
        self.ops = ops
        self.slots = site.plan.batch
        self.widths = widths
        self._poll = poll
        self._buckets = site.plan.buckets
        self._features = LogMel(site.dimensions.mels, ops.device)
        self._encoder = Encoder(site.weights, site.dimensions, ops)
        self._decoder = Decoder(site.weights, site.dimensions, ops, self.slots)
        self._padding = Padding.read(site.weights, ops, fewest_live=self._buckets[0])
        self._samples = torch.zeros(MAX_JOB_SAMPLES, device=ops.device)
        self._encode_bucket = {
            live: runner.capture(partial(self._encode, live)) for live in reversed(self._buckets)
        }

    def encode(self, samples: Samples, slot: int, full_window: bool) -> int:
        needed = AUDIO_POSITIONS if full_window else self._padding.live_needed(len(samples))
        live = next(bucket for bucket in self._buckets if bucket >= needed)
        self._samples[: len(samples)].copy_(torch.from_numpy(samples), non_blocking=True)
        self._samples[len(samples) : live * POSITION_SAMPLES].zero_()
        self._encode_bucket[live]()
        self._decoder.copy_audio(0, slot)
        return live

    def recall(self, slot: int) -> None:
        self._decoder.copy_audio(slot, 0)

    def feed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self._decoder(tokens, positions)

    def skimmer(self) -> Skim:
        widths, widest = self.widths, self.widths[-1]
        inputs = torch.arange(widest, device=self.ops.device).repeat(2, 1)

        def read(width: int) -> None:
            tokens, positions = inputs[:, :width]
            self._decoder.skim(tokens[None], positions)

        read_by = {width: self.runner.capture(partial(read, width)) for width in reversed(widths)}

        def skim(tokens: list[int]) -> None:
            padded = tokens + [0] * widest
            for first in range(0, len(tokens), widest):
                self._poll()
                rows = [padded[first : first + widest], range(first, first + widest)]
                inputs.copy_(torch.tensor(rows), non_blocking=True)
                read_by[width_for(len(tokens) - first, widths)]()

        return skim

    def alignment_queries(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self._decoder.alignment_queries(tokens, positions)

    def alignment_keys(self, positions: int) -> Tensor:
        return self._decoder.alignment_keys().cpu()[:, self._padding.places[:positions]]

    def _encode(self, live: int) -> None:
        features = self._features(self._samples[: live * POSITION_SAMPLES])
        self._decoder.hear(self._encoder(features, self._padding, self._poll), self._padding)
