"""`Session`. Where the real one would corrupt memory or give wrong numbers, this one asserts."""

import json
import math
from dataclasses import dataclass

import safetensors.torch
import torch

from tensorrt_llm import contract, fault, torch_dtype_to_trt
from tensorrt_llm.arithmetic import Model


@dataclass
class TensorInfo:
    name: str
    dtype: str
    shape: tuple


class Engine:
    def __init__(self, config):
        self.config = config
        self.inputs = contract.inputs(config)
        greatest = {name: shape for name, (_, _, shape) in self.inputs.items()}
        tensors = self.inputs | contract.outputs(config, greatest)
        self.dtypes = {name: entry[0] for name, entry in tensors.items()}
        self.num_io_tensors = len(self.dtypes)

    def get_tensor_name(self, index):
        return list(self.dtypes)[index]

    def get_tensor_dtype(self, name):
        return self.dtypes[name]


class Session:
    @staticmethod
    def from_serialized_engine(engine):
        config, _, checkpoint = bytes(engine).partition(b"\n")
        assert fault() != "no context", "Failed to create an execution context!"
        session = Session()
        session.engine = Engine(json.loads(config))
        model = session.engine.config["pretrained_config"]
        session.model = Model(model, safetensors.torch.load(checkpoint))
        session.shapes = {}
        session.cached_tokens = session.prompt_tokens = 0
        return session

    def infer_shapes(self, inputs):
        for info in inputs:
            dtype, least, greatest = self.engine.inputs[info.name]
            if info.dtype != dtype:
                raise ValueError(f"Tensor:{info.name} has wrong dtype")
            if not all(a <= b <= c for a, b, c in zip(least, info.shape, greatest, strict=True)):
                raise RuntimeError(f"Could not set shape {info.shape} for tensor {info.name}.")
            self.shapes[info.name] = list(info.shape)
        outputs = contract.outputs(self.engine.config, self.shapes)
        return [TensorInfo(name, dtype, tuple(shape)) for name, (dtype, shape) in outputs.items()]

    def run(self, inputs, outputs, stream):
        if fault() == "enqueue":
            return False
        if fault() == "illegal access":
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        assert stream == torch.cuda.current_stream().cuda_stream, "not on torch's stream"
        written = contract.outputs(self.engine.config, self.shapes)
        assert inputs.keys() == self.shapes.keys() == self.engine.inputs.keys(), "unbound inputs"
        assert outputs.keys() == written.keys(), "unbound outputs"
        shapes = self.shapes | {name: shape for name, (_, shape) in written.items()}
        for name, tensor in (inputs | outputs).items():
            assert torch_dtype_to_trt(tensor.dtype) == self.engine.dtypes[name], name
            assert tensor.is_contiguous() and tensor.data_ptr(), name
            shape, held = shapes[name], list(tensor.shape)
            if name in ("input_ids", "position_ids"):  # A step reads only their start.
                held[1] = min(held[1], shape[1])
            assert math.prod(shape) == 0 or held == shape, name
        if "input_features" in inputs:
            assert inputs["input_lengths"].tolist() == [1500], "input_lengths"
            outputs["encoder_output"][0] = self.model.encode(inputs["input_features"][0])
        else:
            self._decode(inputs, outputs)
        return True

    def _decode(self, inputs, outputs):
        model = self.engine.config["pretrained_config"]
        count = self.shapes["input_ids"][1]
        tokens, positions = (inputs[name][0, :count] for name in ("input_ids", "position_ids"))
        position = int(positions[0])
        context, end = position == 0, position + count
        if context:
            self.prompt_tokens = count
        else:
            assert count == 1, "Only speculative decoding mode supports input length > 1"
            assert position >= self.prompt_tokens, "position_ids"
        # The plugin's workspace is too small for a prompt of the full length.
        assert count < self.engine.config["build_config"]["max_input_len"], "input_ids"
        assert self.shapes["position_ids"] == [1, count], "position_ids"
        assert positions.tolist() == list(range(position, end)), "position_ids"
        capacity = self.shapes["cache_indirection"][2]
        assert tokens.min() >= 0 and tokens.max() < model["vocab_size"], "input_ids"
        assert 0 <= position <= self.cached_tokens, "position_ids"
        assert end <= min(capacity, model["max_position_embeddings"]), "position_ids"
        expected = {
            "last_token_ids": count,
            "context_lengths": self.prompt_tokens,
            "sequence_length": end,
            "host_past_key_value_lengths": count if context else position,
            "host_request_types": 0 if context else 1,
            "cross_kv_cache_gen": context,
            "encoder_input_lengths": 1500,
            "cache_indirection": 0,
            "host_max_attention_window_sizes": capacity,
            "host_sink_token_length": 0,
            "host_runtime_perf_knobs": -1,
        }
        for name, value in expected.items():
            assert (inputs[name] == value).all(), name
        assert self.shapes["encoder_output"][1] == (1500 if context else 0), "encoder_output"
        assert self.shapes["encoder_max_input_length"] == [1500], "encoder_max_input_length"
        for name in outputs.keys() - {"logits"}:
            assert inputs[name.replace("present", "past")] is outputs[name], name
            assert outputs[name].shape[3] == (1500 if "cross" in name else capacity), name
        audio = inputs["encoder_output"][0] if context else None
        outputs["logits"][:] = self.model.decode(tokens, position, audio, outputs)
        self.cached_tokens = end
