"""trtllm-build. An "engine" is its config on one line, and then the checkpoint's own bytes."""

import argparse
import json
import os
import signal
from pathlib import Path

import safetensors.numpy

from tensorrt_llm import contract, fault

# With the real defaults, so that a forgotten flag has its real effect.
LIMITS = {
    "max_batch_size": 256,
    "max_beam_width": 1,
    "max_input_len": 1024,
    "max_seq_len": 2048,
    "max_encoder_input_len": 1024,
}
SWITCHES = ("paged_kv_cache", "remove_input_padding", "context_fmha", "enable_xqa")
PLUGINS = ("bert_attention_plugin", "gpt_attention_plugin", "gemm_plugin", "moe_plugin")
# The only decoder that the stand-in's arithmetic is true to.
DECODER = {
    "hidden_act": "gelu",
    "q_scaling": 1,
    "layernorm_type": 0,
    "layernorm_position": 0,
    "has_embedding_scale": False,
    "rescale_before_lm_head": False,
}


def parse_arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("checkpoint_dir", "output_dir", "output_timing_cache"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name, default in LIMITS.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in SWITCHES:
        parser.add_argument(f"--{name}", choices=["enable", "disable"], default="enable")
    for name in PLUGINS:
        parser.add_argument(f"--{name}", choices=["float16", "disable"])
    return parser.parse_args()


def main():
    flags = parse_arguments()
    model = json.loads((flags.checkpoint_dir / "config.json").read_text())
    checkpoint = (flags.checkpoint_dir / "rank0.safetensors").read_bytes()
    provided = {
        name: [tensor.dtype.name, list(tensor.shape)]
        for name, tensor in safetensors.numpy.load(checkpoint).items()
    }
    # The real loader only warns of an extra tensor or a wrong dtype.
    assert provided == contract.parameters(model)
    assert model["architecture"] == "WhisperEncoder" or DECODER.items() <= model.items()

    print(f"[TRT-LLM] [I] Build TensorRT engine in process {os.getpid()}", flush=True)
    print("[TRT] [W] Skipping a tactic after an error: out of memory", flush=True)
    if fault() == "hang":
        signal.pause()
    if fault() == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault() == "memory":
        print("[TRT] [E] [defaultAllocator.cpp] Error Code 1: Cuda Runtime (out of memory)")
    assert fault() not in ("memory", "error"), "Engine building failed, please check the error log."

    build = {name: getattr(flags, name) for name in LIMITS}
    build["speculative_decoding_mode"] = 1
    build["plugin_config"] = {name: getattr(flags, name) == "enable" for name in SWITCHES}
    model["mapping"] = {"world_size": 1}
    config = json.dumps({"version": "0.12.0", "pretrained_config": model, "build_config": build})
    flags.output_timing_cache.write_bytes(b"")
    flags.output_dir.mkdir()
    (flags.output_dir / "config.json").write_text(config)
    if fault() != "no engine":
        (flags.output_dir / "rank0.engine").write_bytes(config.encode() + b"\n" + checkpoint)
