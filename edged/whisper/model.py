"""Whisper's encoder and decoder, over whichever `Ops` the back end brings."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from edged.whisper.dimensions import AUDIO_POSITIONS, HEAD_SIZE, TEXT_POSITIONS, Dimensions
from edged.whisper.ops import Linear, Ops
from edged.whisper.padding import Padding
from edged.whisper.weights import Part


def _split_heads(x: Tensor, batch: int, heads: int) -> Tensor:
    """A view of [batch * length, n * width] as [n, batch, heads, length, 64]."""
    return x.view(batch, len(x) // batch, -1, heads, HEAD_SIZE).permute(2, 0, 3, 1, 4)


def _convolution_rows(x: Tensor, stride: int) -> Tensor:
    """A view of each row beside its two neighbours, which makes a convolution a product."""
    rows, channels = x.shape
    padded = functional.pad(x, (0, 0, 1, 1)).contiguous()
    return padded.as_strided((rows // stride, 3 * channels), (stride * channels, 1))


class _Block(ABC):
    """A part of the weights, ready to run."""

    def __init__(self, folder: Path, name: str, ops: Ops, heads: int) -> None:
        self.name = name
        self._ops = ops
        self._heads = heads
        self._load(Part.read(folder, name))

    @abstractmethod
    def _load(self, part: Part) -> None:
        """Keep what is needed of `part`, which is only mapped."""

    def _linear(self, part: Part, name: str, few_rows: bool = False) -> Linear:
        return self._ops.linear(self._ops.keep_matrix(part.matrix(name)), few_rows)

    def _norm(self, part: Part, name: str) -> Callable[[Tensor], Tensor]:
        return self._ops.norm(*map(self._ops.keep, part.norm(name)))


class _Layer(_Block):
    """What the layers of the encoder and the decoder have in common."""

    _few_rows: bool

    def _load(self, part: Part) -> None:
        self._attention_norm = self._norm(part, "attention_norm")
        self._qkv = self._linear(part, "qkv", self._few_rows)
        self._out = self._linear(part, "out", self._few_rows)
        self._mlp_norm = self._norm(part, "mlp_norm")
        self._up = self._linear(part, "up", self._few_rows)
        self._down = self._linear(part, "down", self._few_rows)

    def _project(self, x: Tensor, batch: int) -> tuple[Tensor, Tensor]:
        """The queries, and the keys and values."""
        qkv = _split_heads(self._qkv(self._attention_norm(x)), batch, self._heads)
        return qkv[0], qkv[1:]

    def _mlp(self, x: Tensor) -> Tensor:
        return self._down(self._up(self._mlp_norm(x), gelu=True), residual=x)


class _EncoderLayer(_Layer):
    _few_rows = False

    def __call__(self, x: Tensor, padding: Padding) -> Tensor:
        mixed = self._ops.attend(*self._project(x, 1), padding.beyond(len(x), self.name))
        return self._mlp(self._out(mixed, residual=x))


class _DecoderLayer(_Layer):
    _few_rows = True

    def _load(self, part: Part) -> None:
        super()._load(part)
        self._cross_norm = self._norm(part, "cross_norm")
        self._cross_q = self._linear(part, "cross_q", few_rows=True)
        self._cross_kv = self._linear(part, "cross_kv")
        self._cross_out = self._linear(part, "cross_out", few_rows=True)

    def hear(self, encoded: Tensor, padding: Padding, audio: Tensor) -> None:
        live = len(encoded)
        self._store(_split_heads(self._cross_kv(encoded), 1, self._heads), audio, first=0)
        if (cached := padding.beyond(live, self.name)) is not None:
            self._store(cached, audio, first=live)

    def _store(self, memory: Tensor, audio: Tensor, first: int) -> None:
        places = slice(first, first + memory.shape[3])
        self._ops.audio_keys(audio)[:, :, places] = memory[0]
        audio[1, :, :, places] = memory[1]

    def attend_text(self, x: Tensor, positions: Tensor, text: Tensor) -> Tensor:
        return self._ops.attend_text(*self._project(x, text.shape[1]), text, positions)

    def __call__(
        self, x: Tensor, positions: Tensor, text: Tensor, audio: Tensor, live: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The output, and the queries that were put to the audio."""
        batch = text.shape[1]
        x = self._out(self.attend_text(x, positions, text), residual=x)
        query = _split_heads(self._cross_q(self._cross_norm(x)), batch, self._heads)[0]
        mixed = self._ops.attend_audio(query, audio, live)
        return self._mlp(self._cross_out(mixed, residual=x)), query


class Encoder(_Block):
    def __init__(self, folder: Path, dimensions: Dimensions, ops: Ops) -> None:
        super().__init__(folder, "encoder", ops, dimensions.heads)
        self._layers = [
            _EncoderLayer(folder, f"encoder.{index}", ops, dimensions.heads)
            for index in range(dimensions.encoder_layers)
        ]

    def _load(self, part: Part) -> None:
        self._conv1 = self._linear(part, "conv1")
        self._conv2 = self._linear(part, "conv2")
        self._positions = self._ops.keep(part.tensors["positions"])
        self._final_norm = self._norm(part, "final_norm")

    def __call__(self, features: Tensor, padding: Padding, poll: Callable[[], None]) -> Tensor:
        """[2 * live, mels], ending in padding, to the live positions' output: [live, width]."""
        x = self._conv1(_convolution_rows(features.to(self._ops.dtype), stride=1), gelu=True)
        x = self._conv2(_convolution_rows(x, stride=2), gelu=True)
        live = padding.order[: len(x)]
        # The convolutions give one value for all of the padding but its last position, which
        # touches the window's edge. So the last two rows stand for the registers further out.
        rows = live.clamp(max=len(x) - 2) + (live - (AUDIO_POSITIONS - 2)).clamp(min=0)
        x = x[rows] + self._positions[live]
        for layer in self._layers:
            poll()
            x = layer(x, padding)
        return self._final_norm(x)


class Decoder(_Block):
    """Holds the keys and values of `slots` utterances, allocated once."""

    def __init__(self, folder: Path, dimensions: Dimensions, ops: Ops, slots: int) -> None:
        super().__init__(folder, "decoder", ops, dimensions.heads)
        self._layers = [
            _DecoderLayer(folder, f"decoder.{index}", ops, dimensions.heads)
            for index in range(dimensions.decoder_layers)
        ]
        shape = (dimensions.decoder_layers, 2, slots, dimensions.heads)
        self._text, self._audio = (
            torch.zeros(*shape, length, HEAD_SIZE, device=ops.device, dtype=dtype)
            for length, dtype in [(TEXT_POSITIONS, ops.dtype), (AUDIO_POSITIONS, ops.audio_dtype)]
        )
        self._live = torch.full((slots,), AUDIO_POSITIONS, device=ops.device)

    def _load(self, part: Part) -> None:
        self._embedding = self._ops.keep_matrix(part.matrix("embedding"))
        self._alignment_heads: list[list[int]] = part.tensors["alignment_heads"].tolist()
        self._logits = self._ops.linear(self._embedding, few_rows=True)
        self._positions = self._ops.keep(part.tensors["positions"])
        self._final_norm = self._norm(part, "final_norm")

    def hear(self, encoded: Tensor, padding: Padding) -> None:
        """Make the encoder's output the audio of slot 0."""
        self._live[:1].fill_(len(encoded))
        for layer, audio in zip(self._layers, self._audio, strict=True):
            layer.hear(encoded, padding, audio[:, :1])

    def copy_audio(self, source: int, target: int) -> None:
        if source != target:
            self._audio[:, :, target] = self._audio[:, :, source]
            self._live[target] = self._live[source]

    def __call__(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """`tokens` [batch, n] at `positions` [n], to logits [batch, n, vocabulary]."""
        x, _ = self._read(tokens, positions, self._layers)
        return self._logits(self._final_norm(x)).view(*tokens.shape, -1)

    def alignment_queries(self, tokens: Tensor, positions: Tensor) -> Tensor:
        _, queries = self._read(tokens, positions, self._layers)
        return torch.stack([queries[layer][0, head] for layer, head in self._alignment_heads], 1)

    def alignment_keys(self) -> Tensor:
        keys = [self._ops.audio_keys(audio)[0] for audio in self._audio]
        return torch.stack([keys[layer][head] for layer, head in self._alignment_heads])

    def skim(self, tokens: Tensor, positions: Tensor) -> None:
        """Only as much as later tokens need: each layer's keys and values."""
        x, _ = self._read(tokens, positions, self._layers[:-1])
        self._layers[-1].attend_text(x, positions, self._text[-1, :, : len(tokens)])

    def _read(
        self, tokens: Tensor, positions: Tensor, layers: list[_DecoderLayer]
    ) -> tuple[Tensor, list[Tensor]]:
        """The last layer's output, and the queries that each layer put to the audio."""
        batch, queries = len(tokens), []
        x = self._ops.embed(self._embedding, tokens, self._positions, positions)
        caches = zip(self._text[:, :, :batch], self._audio[:, :, :batch], strict=True)
        for layer, (text, audio) in zip(layers, caches, strict=False):
            x, query = layer(x, positions, text, audio, self._live[:batch])
            queries.append(query)
        return x, queries
