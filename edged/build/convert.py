"""Rewrites a checkpoint's tensors as an engine's, one at a time."""

import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer
from torch import Tensor

from edged.build.checkpoint import Checkpoint
from edged.errors import EdgedError
from edged.jobs import Progress
from edged.whisper.dimensions import AUDIO_POSITIONS, TEXT_POSITIONS, Dimensions
from edged.whisper.weights import Matrix, Part

_EMBEDDING_BLOCK_ROWS = 4096


def convert(
    checkpoint: Checkpoint, folder: Path, report: Callable[[Progress], None], quantise: bool = True
) -> None:
    dimensions = checkpoint.dimensions()
    _convert_lexicon(checkpoint, dimensions, folder)
    converter = _Converter(checkpoint, dimensions, quantise)
    converter.encoder().write(folder, "encoder")
    decoder = converter.decoder()
    decoder.tensors["alignment_heads"] = torch.tensor(checkpoint.alignment_heads())
    decoder.write(folder, "decoder")
    layers = [("encoder", index) for index in range(dimensions.encoder_layers)]
    layers += [("decoder", index) for index in range(dimensions.decoder_layers)]
    for done, (stack, index) in enumerate(layers):
        report(Progress("Converting weights to int8", done / len(layers)))
        converter.layer(stack, index).write(folder, f"{stack}.{index}")


def _convert_lexicon(checkpoint: Checkpoint, dimensions: Dimensions, folder: Path) -> None:
    tokenizer = checkpoint.require("tokenizer.json")
    try:
        Tokenizer.from_file(str(tokenizer))
    except Exception as error:  # The library raises nothing narrower.
        raise checkpoint.damaged(tokenizer.name, error) from None
    shutil.copyfile(tokenizer, folder / tokenizer.name)
    listed = torch.tensor(checkpoint.suppressed_tokens(), dtype=torch.long)
    suppressed = torch.isin(torch.arange(dimensions.vocabulary), listed)
    Part({"suppressed": suppressed}).write(folder, "lexicon")


class _Converter:
    def __init__(self, checkpoint: Checkpoint, dimensions: Dimensions, quantise: bool) -> None:
        self._model = checkpoint.model
        self._dimensions = dimensions
        self._width = dimensions.width
        self._quantise = quantise
        self._files: dict[str, Path] = {}
        for path in checkpoint.weight_files():
            try:
                with safe_open(path, "pt") as file:
                    self._files |= dict.fromkeys(file.keys(), path)
            except SafetensorError as error:
                raise checkpoint.damaged(str(path), error) from None

    def encoder(self) -> Part:
        part = self._stack("encoder", AUDIO_POSITIONS)
        for name, inputs in (("conv1", self._dimensions.mels), ("conv2", self._width)):
            # Tap by tap, as the model's rows are. Under 1% of the weights, so left unquantised.
            weight = self._read(f"encoder.{name}.weight", self._width, inputs, 3)
            bias = self._read(f"encoder.{name}.bias", self._width)
            taps = weight.transpose(1, 2).flatten(1)
            part.add_matrix(name, Matrix.from_float(taps, bias, quantise=False))
        return part

    def decoder(self) -> Part:
        part = self._stack("decoder", TEXT_POSITIONS)
        table = self._read("decoder.embed_tokens.weight", self._dimensions.vocabulary, self._width)
        blocks = [
            Matrix.from_float(rows, torch.zeros(len(rows)), self._quantise)
            for rows in table.split(_EMBEDDING_BLOCK_ROWS)
        ]
        part.add_matrix("embedding", Matrix.stacked(blocks))
        return part

    def layer(self, stack: str, index: int) -> Part:
        source, width = f"{stack}.layers.{index}.", self._width
        norms = {"attention_norm": "self_attn_layer_norm", "mlp_norm": "final_layer_norm"}
        matrices = {
            "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
            "out": ["self_attn.out_proj"],
            "up": ["fc1"],
            "down": ["fc2"],
        }
        if stack == "decoder":
            norms["cross_norm"] = "encoder_attn_layer_norm"
            matrices["cross_q"] = ["encoder_attn.q_proj"]
            matrices["cross_kv"] = ["encoder_attn.k_proj", "encoder_attn.v_proj"]
            matrices["cross_out"] = ["encoder_attn.out_proj"]
        shapes = {"up": (4 * width, width), "down": (width, 4 * width)}
        part = Part()
        for name, theirs in norms.items():
            self._add_norm(part, name, source + theirs)
        for name, pieces in matrices.items():
            shape = shapes.get(name, (width, width))
            part.add_matrix(
                name, Matrix.stacked([self._matrix(source + p, *shape) for p in pieces])
            )
        return part

    def _stack(self, stack: str, positions: int) -> Part:
        table = self._read(f"{stack}.embed_positions.weight", positions, self._width)
        part = Part({"positions": table.float()})
        self._add_norm(part, "final_norm", f"{stack}.layer_norm")
        return part

    def _add_norm(self, part: Part, name: str, theirs: str) -> None:
        for field in ("weight", "bias"):
            part.tensors[f"{name}.{field}"] = self._read(f"{theirs}.{field}", self._width).float()

    def _matrix(self, name: str, rows: int, columns: int) -> Matrix:
        # Whisper's keys have no bias, which softmax would cancel.
        bias = torch.zeros(rows) if name.endswith("k_proj") else self._read(f"{name}.bias", rows)
        return Matrix.from_float(self._read(f"{name}.weight", rows, columns), bias, self._quantise)

    def _read(self, name: str, *shape: int) -> Tensor:
        key = f"model.{name}"
        if key in self._files:
            # Opened anew each time, so that the pages already read are let go.
            with safe_open(self._files[key], "pt") as file:
                tensor: Tensor = file.get_tensor(key)
            if tensor.shape == shape and tensor.is_floating_point():
                return tensor
        raise EdgedError(
            f"{self._model} has no floating-point tensor {key} of shape {list(shape)}; "
            "choose an unquantised Whisper checkpoint in the Hugging Face format."
        )
