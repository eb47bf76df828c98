"""The two engines, behind the interface that the decoding loop drives."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from edged.backends import cuda
from edged.backends.trtllm.bindings import decoder_bindings, encoder_bindings, set_step
from edged.backends.trtllm.session import CheckedSession
from edged.engine.manifest import Site
from edged.jobs import MAX_JOB_SAMPLES, Samples
from edged.whisper.backend import MOST_SKIMMED, Skim
from edged.whisper.dimensions import AUDIO_POSITIONS, TEXT_POSITIONS
from edged.whisper.features import LogMel
from edged.whisper.ops import Ops
from edged.whisper.runner import Runner


class TrtllmBackend:
    slots = 1
    widths: tuple[int, ...] = (1,)

    def __init__(self, site: Site, poll: Callable[[], None]) -> None:
        device = cuda.cuda_device()
        # torch and TensorRT must share a stream, and TensorRT adds waits on the default one.
        stream = torch.cuda.Stream()
        torch.cuda.set_stream(stream)
        self.runner = Runner(device)
        self.ops = Ops(device, torch.float16)
        self._poll = poll
        self._features = LogMel(site.dimensions.mels, device)
        self._samples = torch.zeros(MAX_JOB_SAMPLES, device=device)
        self._audio = encoder_bindings(site.dimensions, device)
        self._text = decoder_bindings(site.dimensions, self._audio.outputs["encoder_output"])
        self._encoder = CheckedSession(site.folder, "encoder", self._audio, stream.cuda_stream)
        self._decoder = CheckedSession(site.folder, "decoder", self._text, stream.cuda_stream)
        self._cached_tokens = self._prompt_tokens = 0
        self._warm_up()

    def encode(self, samples: Samples, slot: int, full_window: bool) -> int:
        self._poll()  # The encoder cannot be interrupted.
        self._encode(samples)
        return AUDIO_POSITIONS

    def recall(self, slot: int) -> None:
        """There is only slot 0."""

    def feed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        # The engine checks neither. It would read past its position table, or a stale cache.
        if tokens.shape != (1, 1):
            raise ValueError(f"tokens of shape {tuple(tokens.shape)} for an engine that takes one")
        position = int(positions)
        last = min(self._cached_tokens, TEXT_POSITIONS - 1)
        if position and not self._prompt_tokens <= position <= last:
            raise ValueError(
                f"position {position}, with {self._cached_tokens} of {TEXT_POSITIONS} tokens "
                f"cached, {self._prompt_tokens} of them as a prompt"
            )
        self._decode(tokens, position)
        return self._text.outputs["logits"][None]

    def skimmer(self) -> Skim:
        return self.skim

    def skim(self, tokens: list[int]) -> None:
        if not 0 < len(tokens) <= MOST_SKIMMED:
            raise ValueError(f"a prompt of {len(tokens)} tokens, where 1 to {MOST_SKIMMED} fit")
        self._poll()
        self._decode(torch.tensor([tokens]), position=0)

    def _decode(self, tokens: Tensor, position: int) -> None:
        set_step(self._text, tokens, position)
        self._decoder.run()
        self._cached_tokens = position + tokens.shape[1]
        if position == 0:
            self._prompt_tokens = self._cached_tokens

    def _encode(self, samples: Samples) -> None:
        if len(samples) > MAX_JOB_SAMPLES:
            raise ValueError("audio is longer than Whisper's window")
        self._samples[: len(samples)].copy_(torch.from_numpy(samples))
        self._samples[len(samples) :].zero_()
        self._audio.inputs["input_features"][0].copy_(self._features(self._samples).T)
        self._encoder.run()
        self._cached_tokens = 0

    def _warm_up(self) -> None:
        """Runs the largest and smallest shapes, so that faults and lazy allocations come now."""
        self._encode(np.zeros(0, np.float32))
        self.skim([0] * MOST_SKIMMED)
        for position in torch.arange(2, device=self.runner.device).split(1):
            self.feed(torch.zeros_like(position)[None], position)
        self.runner.wait()
