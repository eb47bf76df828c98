"""Rewrites an engine's portable weights as the checkpoints that trtllm-build reads."""

import json
from pathlib import Path

import torch
from torch import Tensor

from edged.backends.trtllm.recipe import Stack
from edged.whisper.dimensions import AUDIO_POSITIONS, TEXT_POSITIONS, Dimensions
from edged.whisper.ops import NORM_EPSILON
from edged.whisper.weights import Matrix, Part

# The order in which Ampere's matrix loads take each 16 inputs.
_INPUT_ORDER = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]
_TILE_INPUTS = 64


def write_checkpoint(weights: Path, dimensions: Dimensions, stack: Stack, folder: Path) -> None:
    tensors = _encoder(weights, dimensions) if stack == "encoder" else _decoder(weights, dimensions)
    Part(tensors).write(folder, "rank0")
    (folder / "config.json").write_text(json.dumps(_config(dimensions, stack), indent=2))


def pack(weight: Tensor) -> Tensor:
    """int8 [out, in], in the layout of the weight-only kernels. That is labelled [in, out].

    TensorRT-LLM would pack float weights itself, but it divides by 128 where we divided by 127,
    so it would round each a second time.
    """
    outputs, inputs = weight.shape
    ordered = weight.reshape(outputs, -1, len(_INPUT_ORDER))[:, :, _INPUT_ORDER]
    paired = ordered.reshape(outputs // 2, 2, -1, _TILE_INPUTS).transpose(1, 2)
    words = paired.reshape(-1, 4)[:, [0, 2, 1, 3]]
    # Flipping the sign bit adds 128: the kernels read unsigned bytes.
    return (words ^ -128).reshape(inputs, outputs)


def _config(dimensions: Dimensions, stack: Stack) -> dict[str, object]:
    common = {
        "dtype": "float16",
        "quantization": {"quant_algo": "W8A16"},
        "hidden_size": dimensions.width,
        "num_attention_heads": dimensions.heads,
        "vocab_size": dimensions.vocabulary,
        "hidden_act": "gelu",
    }
    if stack == "encoder":
        return common | {
            "architecture": "WhisperEncoder",
            "num_hidden_layers": dimensions.encoder_layers,
            "n_mels": dimensions.mels,
            "n_audio_ctx": AUDIO_POSITIONS,
        }
    return common | {
        "architecture": "DecoderModel",
        "model_type": "whisper",
        "num_hidden_layers": dimensions.decoder_layers,
        "intermediate_size": 4 * dimensions.width,
        "max_position_embeddings": TEXT_POSITIONS,
        "encoder_hidden_size": dimensions.width,
        "encoder_num_heads": dimensions.heads,
        "logits_dtype": "float16",
        "norm_epsilon": NORM_EPSILON,
        "q_scaling": 1.0,
        "layernorm_type": 0,  # LayerNorm, not RMSNorm.
        "layernorm_position": 0,  # Before each block.
        "has_position_embedding": True,
        "has_attention_qkvo_bias": True,
        "has_mlp_bias": True,
        "has_model_final_layernorm": True,
        "has_embedding_layernorm": False,
        "has_embedding_scale": False,
        "rescale_before_lm_head": False,
        "relative_attention": False,
        "max_distance": 0,
        "num_buckets": 0,
        "skip_cross_qkv": False,
    }


def _encoder(weights: Path, dimensions: Dimensions) -> dict[str, Tensor]:
    part = Part.read(weights, "encoder")
    tensors = {"positional_embedding": part.tensors["positions"].half()}
    tensors |= _norm("ln_post", part, "final_norm")
    for name in ("conv1", "conv2"):
        # Ours is [out, tap * in]. Theirs is a 2-D convolution: [out, in, tap, 1].
        matrix = part.matrix(name)
        taps = matrix.weight.unflatten(1, (3, -1)).transpose(1, 2)
        tensors |= {f"{name}.weight": taps[..., None].half(), f"{name}.bias": matrix.bias.half()}
    for index in range(dimensions.encoder_layers):
        part = Part.read(weights, f"encoder.{index}")
        tensors |= _layer(f"encoder_layers.{index}", "attention", part)
    return tensors


def _decoder(weights: Path, dimensions: Dimensions) -> dict[str, Tensor]:
    part = Part.read(weights, "decoder")
    embedding = part.matrix("embedding").dequantised(torch.float16)
    tensors = {
        "embedding.vocab_embedding.weight": embedding,
        "embedding.position_embedding.weight": part.tensors["positions"].half(),
        # safetensors refuses two names for one tensor.
        "lm_head.weight": embedding.clone(),
    }
    tensors |= _norm("final_layernorm", part, "final_norm")
    for index in range(dimensions.decoder_layers):
        layer, part = f"decoder_layers.{index}", Part.read(weights, f"decoder.{index}")
        cross_qkv = Matrix.stacked([part.matrix("cross_q"), part.matrix("cross_kv")])
        tensors |= _layer(layer, "self_attention", part)
        tensors |= _norm(f"{layer}.cross_attention_layernorm", part, "cross_norm")
        tensors |= _linear(f"{layer}.cross_attention.qkv", cross_qkv)
        tensors |= _linear(f"{layer}.cross_attention.dense", part.matrix("cross_out"))
    return tensors


def _layer(layer: str, attention: str, part: Part) -> dict[str, Tensor]:
    """What the layers of the encoder and the decoder have in common."""
    return (
        _norm(f"{layer}.{attention}_layernorm", part, "attention_norm")
        | _linear(f"{layer}.{attention}.qkv", part.matrix("qkv"))
        | _linear(f"{layer}.{attention}.dense", part.matrix("out"))
        | _norm(f"{layer}.mlp_layernorm", part, "mlp_norm")
        | _linear(f"{layer}.mlp.fc", part.matrix("up"))
        | _linear(f"{layer}.mlp.proj", part.matrix("down"))
    )


def _norm(theirs: str, part: Part, ours: str) -> dict[str, Tensor]:
    weight, bias = part.norm(ours)
    return {f"{theirs}.weight": weight.half(), f"{theirs}.bias": bias.half()}


def _linear(theirs: str, matrix: Matrix) -> dict[str, Tensor]:
    return {
        f"{theirs}.weight": pack(matrix.weight),
        f"{theirs}.per_channel_scale": matrix.scale.half(),
        f"{theirs}.bias": matrix.bias.half(),
    }
