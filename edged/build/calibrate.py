"""Makes the padding cache, and finds the registers, from a full window of the calibration clip."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from edged.jobs import MAX_JOB_SAMPLES, Progress
from edged.samples import CALIBRATION, read_sample
from edged.whisper.dimensions import AUDIO_POSITIONS, HEAD_SIZE, POSITION_SAMPLES, Dimensions
from edged.whisper.features import LogMel
from edged.whisper.lexicon import Lexicon
from edged.whisper.model import Decoder, Encoder
from edged.whisper.ops import Ops
from edged.whisper.padding import FLOOR_POSITIONS, Padding, write_padding
from edged.whisper.weights import Matrix

# The decoder's favourites carry the language. Without them turbo takes everything for English.
DECODER_REGISTERS = 64
REGISTERS = 96


class _Observer(Ops):
    """Keeps each layer's keys and values for the audio, and notes where the speech looks."""

    def __init__(self, speech_positions: int) -> None:
        super().__init__(torch.device("cpu"), torch.float32)
        self._speech_positions = speech_positions
        self.memories: list[Tensor] = []
        self.attention: list[Tensor] = []

    def keep_matrix(self, matrix: Matrix) -> Matrix:
        """Left mapped: each is read once, and the kernel can take the pages back."""
        return matrix

    def attend(self, query: Tensor, memory: Tensor, cached: Tensor | None = None) -> Tensor:
        self._observe(query, memory)
        return super().attend(query, memory, cached)

    def attend_audio(self, query: Tensor, audio: Tensor, live: Tensor) -> Tensor:
        self._observe(query, audio)
        return super().attend_audio(query, audio, live)

    def _observe(self, query: Tensor, memory: Tensor) -> None:
        scores = query[:, :, : self._speech_positions] @ memory[0].mT / HEAD_SIZE**0.5
        self.attention.append(scores.softmax(dim=3).mean(dim=(0, 1, 2)))
        self.memories.append(memory.half())


@torch.inference_mode()
def calibrate(folder: Path, dimensions: Dimensions, report: Callable[[Progress], None]) -> None:
    clip = torch.from_numpy(read_sample(CALIBRATION))
    ops = _Observer(speech_positions=len(clip) // POSITION_SAMPLES)
    padding = Padding.none(ops)
    layers = dimensions.encoder_layers

    def poll() -> None:
        report(Progress("Caching the padding", len(ops.memories) / layers))

    window = functional.pad(clip, (0, MAX_JOB_SAMPLES - len(clip)))
    features = LogMel(dimensions.mels, ops.device)(window)
    encoded = Encoder(folder, dimensions, ops)(features, padding, poll)
    decoder = Decoder(folder, dimensions, ops, slots=1)
    decoder.hear(encoded, padding)
    decoder(torch.tensor([Lexicon(folder).prompt("en")[:1]]), torch.tensor([0]))

    def ranking(attention: list[Tensor]) -> list[int]:
        beyond_floor = torch.stack(attention).mean(dim=0)[FLOOR_POSITIONS:]
        return (beyond_floor.argsort(descending=True) + FLOOR_POSITIONS).tolist()

    favourites = ranking(ops.attention[layers:])[:DECODER_REGISTERS]
    registers = list(dict.fromkeys(favourites + ranking(ops.attention[:layers])))[:REGISTERS]
    order = list(dict.fromkeys([*registers, *range(AUDIO_POSITIONS)]))
    names = [f"encoder.{index}" for index in range(layers)]
    names += [f"decoder.{index}" for index in range(dimensions.decoder_layers)]
    write_padding(folder, torch.tensor(order), dict(zip(names, ops.memories, strict=True)))
