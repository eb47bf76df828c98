"""Whisper from TensorRT-LLM's tensors. It shares no code with the model that it is compared to."""

from functools import cached_property

import torch
from torch.nn import functional


def unpack(packed):
    """Finds each int8 weight where the kernels would read it. Both are [in, out]."""
    inputs, outputs = packed.shape
    k, n = torch.arange(inputs)[:, None], torch.arange(outputs)
    # Within 16 inputs, even ones fill the first half of each four bytes and odd ones the second.
    within = k % 8 // 2 * 4 + k % 2 * 2 + k % 16 // 8
    offset = n // 2 * 2 * inputs + k // 64 * 128 + n % 2 * 64 + k % 64 // 16 * 16 + within
    return packed.view(torch.uint8).take(offset).int() - 128


def gelu(x):
    return functional.gelu(x, approximate="tanh")


class Model:
    def __init__(self, config, tensors):
        self.layers = range(config["num_hidden_layers"])
        self.heads = config["num_attention_heads"]
        self._stored = tensors

    @cached_property
    def tensors(self):
        return {
            name: (unpack(tensor) if tensor.dtype == torch.int8 else tensor).float()
            for name, tensor in self._stored.items()
        }

    def encode(self, features):
        """[mels, 3000] to [1500, width]."""
        x = features.float()
        for name, stride in (("conv1", 1), ("conv2", 2)):
            weight, bias = self._pair(name)
            x = gelu(functional.conv1d(x, weight[..., 0], bias, stride, padding=1))
        x = x.T + self.tensors["positional_embedding"]
        for index in self.layers:
            block = f"encoder_layers.{index}.attention"
            x = x + self._attend(block, *self._qkv(block, self._norm(f"{block}_layernorm", x)))
            x = x + self._mlp(f"encoder_layers.{index}.mlp", x)
        return self._norm("ln_post", x)

    def decode(self, tokens, position, audio, buffers):
        """The last token's logits. All that lasts between steps is in the caller's `buffers`."""
        end = position + len(tokens)
        causal = torch.arange(end) <= torch.arange(position, end)[:, None]
        x = self.tensors["embedding.vocab_embedding.weight"][tokens]
        x = x + self.tensors["embedding.position_embedding.weight"][position:end]
        for index in self.layers:
            block = f"decoder_layers.{index}.self_attention"
            cache = buffers[f"present_key_value_{index}"][0]
            qkv = self._qkv(block, self._norm(f"{block}_layernorm", x))
            cache[:, :, position:end] = qkv[1:]
            x = x + self._attend(block, qkv[0], *cache[:, :, :end].float(), causal)

            block = f"decoder_layers.{index}.cross_attention"
            cache = buffers[f"cross_present_key_value_{index}"][0]
            if audio is not None:
                cache[:] = self._qkv(block, audio.float())[1:]
            query = self._qkv(block, self._norm(f"{block}_layernorm", x))[0]
            x = x + self._attend(block, query, *cache.float())
            x = x + self._mlp(f"decoder_layers.{index}.mlp", x)
        return self._norm("final_layernorm", x[-1:]) @ self.tensors["lm_head.weight"].T

    def _pair(self, name):
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def _norm(self, name, x):
        return functional.layer_norm(x, x.shape[-1:], *self._pair(name))

    def _linear(self, name, x):
        weight, bias = self._pair(name)
        return x @ weight * self.tensors[f"{name}.per_channel_scale"] + bias

    def _qkv(self, block, x):
        """[3, heads, rows, 64]."""
        return self._linear(f"{block}.qkv", x).view(len(x), 3, self.heads, -1).permute(1, 2, 0, 3)

    def _attend(self, block, query, keys, values, mask=None):
        heads = query[None], keys[None], values[None]
        mixed = functional.scaled_dot_product_attention(*heads, mask)[0]
        return self._linear(f"{block}.dense", mixed.transpose(0, 1).flatten(1))

    def _mlp(self, block, x):
        hidden = gelu(self._linear(f"{block}.fc", self._norm(f"{block}_layernorm", x)))
        return self._linear(f"{block}.proj", hidden)
