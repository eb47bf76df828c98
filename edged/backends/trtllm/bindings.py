"""The tensors that each engine reads and writes. All are allocated once."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from edged.jobs import MAX_JOB_SAMPLES
from edged.whisper.backend import MOST_SKIMMED
from edged.whisper.dimensions import (
    AUDIO_POSITIONS,
    FRAME_SAMPLES,
    HEAD_SIZE,
    TEXT_POSITIONS,
    Dimensions,
)

_PERFORMANCE_KNOBS = 16


@dataclass
class Bindings:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    declared: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Inputs that the engine is to see with another shape than their buffer's."""

    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(tensor.shape) for name, tensor in self.inputs.items()} | self.declared


def encoder_bindings(dimensions: Dimensions, device: torch.device) -> Bindings:
    frames = MAX_JOB_SAMPLES // FRAME_SAMPLES
    inputs = {
        "input_features": _halves(device, 1, dimensions.mels, frames),
        # This release counts positions here, not frames.
        "input_lengths": _integers(device, AUDIO_POSITIONS, 1),
    }
    outputs = {"encoder_output": _halves(device, 1, AUDIO_POSITIONS, dimensions.width)}
    return Bindings(inputs, outputs)


def decoder_bindings(dimensions: Dimensions, encoder_output: Tensor) -> Bindings:
    """For one utterance. `set_step` fills in what varies."""
    device, host = encoder_output.device, torch.device("cpu")
    layers = dimensions.decoder_layers
    inputs = {
        "input_ids": _integers(device, 0, 1, MOST_SKIMMED),
        "position_ids": _integers(device, 0, 1, MOST_SKIMMED),
        "last_token_ids": _integers(device, 1, 1),
        "context_lengths": _integers(device, 1, 1),
        "sequence_length": _integers(device, 0, 1),
        "cross_kv_cache_gen": torch.zeros(1, dtype=torch.bool, device=device),
        "encoder_output": encoder_output,
        "encoder_input_lengths": _integers(device, AUDIO_POSITIONS, 1),
        # These two speak through their shapes: the caches' lengths.
        "encoder_max_input_length": _integers(device, 0, AUDIO_POSITIONS),
        "cache_indirection": _integers(device, 0, 1, 1, TEXT_POSITIONS),
        # The attention plugin reads these on the CPU, while the step is being enqueued.
        "host_past_key_value_lengths": _integers(host, 0, 1),
        "host_request_types": _integers(host, 0, 1),
        "host_max_attention_window_sizes": _integers(host, TEXT_POSITIONS, layers),
        "host_sink_token_length": _integers(host, 0, 1),
        "host_runtime_perf_knobs": _integers(host, -1, _PERFORMANCE_KNOBS).long(),
    }
    outputs = {"logits": _halves(device, 1, dimensions.vocabulary)}
    for layer in range(layers):
        for kind, length in (("", TEXT_POSITIONS), ("cross_", AUDIO_POSITIONS)):
            # One buffer under both names is updated in place.
            cache = _halves(device, 1, 2, dimensions.heads, length, HEAD_SIZE)
            inputs[f"{kind}past_key_value_{layer}"] = cache
            outputs[f"{kind}present_key_value_{layer}"] = cache
    return Bindings(inputs, outputs)


def set_step(decoder: Bindings, tokens: Tensor, position: int) -> None:
    """Position 0 is TensorRT-LLM's context phase, which also fills the cross-attention caches.

    `tokens` is [1, n]. Only that phase takes more than one.
    """
    inputs, generating, count = decoder.inputs, position > 0, tokens.shape[1]
    end = position + count
    inputs["input_ids"][:, :count].copy_(tokens)
    torch.arange(position, end, out=inputs["position_ids"][0, :count])
    inputs["last_token_ids"].fill_(count)
    inputs["sequence_length"].fill_(end)
    inputs["cross_kv_cache_gen"].fill_(not generating)
    inputs["host_request_types"].fill_(int(generating))
    # In the context phase this counts the prompt itself.
    inputs["host_past_key_value_lengths"].fill_(position if generating else count)
    decoder.declared = dict.fromkeys(("input_ids", "position_ids"), (1, count))
    if generating:
        # With no rows, the engine skips projecting the audio again. A slice would have no address.
        decoder.declared["encoder_output"] = (1, 0, inputs["encoder_output"].shape[2])
    else:
        inputs["context_lengths"].fill_(count)


def _halves(device: torch.device, *shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float16, device=device)


def _integers(device: torch.device, value: int, *shape: int) -> Tensor:
    return torch.full(shape, value, dtype=torch.int32, device=device)
