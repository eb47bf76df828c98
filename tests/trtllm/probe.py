"""Puts our checkpoints, flags and bindings through a TensorRT-LLM checkout, and records the result.

`python -m tests.trtllm.probe CHECKOUT WEIGHTS FOLDER` writes FOLDER/probe.json. The parser, the
loader, the model classes, their inputs, the engine's config, Session and GenerationSession are
real. The layers' graph and TensorRT itself are not.
"""

import json
import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import MagicMock, patch

import numpy as np
import safetensors.numpy
import torch

from edged.backends.trtllm.backend import TrtllmBackend
from edged.backends.trtllm.build import build_arguments
from edged.backends.trtllm.checkpoint import write_checkpoint
from edged.engine.manifest import Site, WeightsManifest, read_manifest
from edged.engine.plan import plans
from edged.whisper.backend import MOST_SKIMMED
from edged.whisper.dimensions import AUDIO_POSITIONS, TEXT_POSITIONS
from tests.trtllm import fake_tensorrt

PROMPTS = [[50258], list(range(1000, 1000 + MOST_SKIMMED))]
TOKENS = [50259, 50359, 50363, 2555]


def build(site, stack):
    """Runs the real trtllm-build as far as the model's inputs, and then from its engine on."""
    from tensorrt_llm import Builder, Network, default_net
    from tensorrt_llm.commands import build as command
    from tensorrt_llm.models.enc_dec import model as models

    found = {}
    model_class = models.WhisperEncoder if stack == "encoder" else models.DecoderModel

    def forward(model, **inputs):
        parameters = dict(model.named_parameters())
        found["parameters"] = {
            name: [parameter.dtype.name, list(parameter.shape)]
            for name, parameter in parameters.items()
        }
        written = safetensors.numpy.load_file(Path(checkpoint, "rank0.safetensors"))
        found["altered"] = [
            name
            for name, array in written.items()
            if array.dtype.name != parameters[name].dtype.name
            or not np.array_equal(array, parameters[name].raw_value)
        ]
        found["inputs"] = {
            name: [tensor.dtype.name, list(tensor.profiles[0].min), list(tensor.profiles[0].max)]
            for name, tensor in default_net()._inputs.items()
        }

    def build_engine(*_):
        # Outputs are marked in the graph, so these are ours. GenerationSession checks the names.
        outputs = {"encoder_output": ["float16", [1, AUDIO_POSITIONS, site.dimensions.width]]}
        if stack == "decoder":
            caches = (name for name in found["inputs"] if "past_key" in name and "host" not in name)
            outputs = {name.replace("past", "present"): ["float16", None] for name in caches}
            outputs["logits"] = ["float16", [1, site.dimensions.vocabulary]]
        return json.dumps({"inputs": found["inputs"], "outputs": outputs}).encode()

    def create_network(builder):
        return Network()._init(MagicMock(add_input=lambda **_: MagicMock()))

    with TemporaryDirectory() as checkpoint:
        write_checkpoint(site.weights, site.dimensions, stack, Path(checkpoint))
        arguments = build_arguments(stack, Path(checkpoint), site.folder / stack)
        with (
            patch("sys.argv", ["trtllm-build", *arguments]),
            patch("platform.release", lambda: "5.15.148-tegra"),
            patch("platform.machine", lambda: "aarch64"),
            patch("tensorrt_llm.builder.optimize"),
            patch.multiple(models, assertion=MagicMock(), shape=MagicMock()),
            patch.object(model_class, "forward", forward),
            patch.multiple(
                Builder,
                create_network=create_network,
                build_engine=build_engine,
                save_timing_cache=MagicMock(),
            ),
        ):
            command.main()
    return found | {"config": json.loads((site.folder / stack / "config.json").read_text())}


def example_configs(checkout, dimensions):
    """What NVIDIA's own Whisper converter would write as each config.json."""
    example = runpy.run_path(checkout / "examples/whisper/convert_checkpoint.py")
    sizes = {"n_mels": dimensions.mels, "n_vocab": dimensions.vocabulary}
    for kind, layers, positions in (
        ("audio", dimensions.encoder_layers, AUDIO_POSITIONS),
        ("text", dimensions.decoder_layers, TEXT_POSITIONS),
    ):
        sizes |= {f"n_{kind}_layer": layers, f"n_{kind}_ctx": positions}
        sizes |= {f"n_{kind}_head": dimensions.heads, f"n_{kind}_state": dimensions.width}
    return {
        "encoder": example["get_encoder_config"](sizes, "float16", "W8A16"),
        "decoder": example["get_decoder_config"](sizes, "float16", "float16", "W8A16"),
    }


def our_steps(site, prompt):
    backend = TrtllmBackend(site, poll=lambda: None)
    backend.encode(np.zeros(16000, np.float32), slot=0, full_window=True)
    fake_tensorrt.executions.clear()
    if len(prompt) == 1:
        backend.feed(torch.tensor([prompt]), torch.tensor([0]))
    else:
        backend.skim(prompt)
    for position, token in enumerate(TOKENS, len(prompt)):
        backend.feed(torch.tensor([[token]]), torch.tensor([position]))
    return list(fake_tensorrt.executions)


def their_steps(site, prompt):
    from tensorrt_llm import Mapping
    from tensorrt_llm.runtime import GenerationSession, ModelConfig, SamplingConfig

    def sample(logits, position, *_):
        """The compiled sampler writes the next token, and counts it in the sequence's length."""
        step = position - len(prompt)
        if step < len(TOKENS):
            session.new_tokens.fill_(TOKENS[step])
            session.sequence_length_buffer += 1
        return torch.tensor([step == len(TOKENS)])

    dimensions = site.dimensions
    config = ModelConfig(
        max_batch_size=1,
        max_beam_width=1,
        vocab_size=dimensions.vocabulary,
        num_layers=dimensions.decoder_layers,
        num_heads=dimensions.heads,
        num_kv_heads=dimensions.heads,
        hidden_size=dimensions.width,
        dtype="float16",
        gpt_attention_plugin=True,
        cross_attention=True,
        has_position_embedding=True,
    )
    fake_tensorrt.executions.clear()
    with (
        patch("torch.classes", MagicMock()),
        patch.object(torch.ops.tensorrt_llm, "gather_tree", MagicMock(), create=True),
        patch("tensorrt_llm.runtime.generation.CUASSERT"),
        fake_tensorrt.OnCpu(),
    ):
        engine = (site.folder / "decoder/rank0.engine").read_bytes()
        session = GenerationSession(config, engine, Mapping(1, 0))
        session.dynamic_decoder.forward = sample
        room = TEXT_POSITIONS - len(prompt)
        session.setup(1, len(prompt), room, encoder_max_input_length=AUDIO_POSITIONS)
        session.decode(
            torch.tensor([prompt], dtype=torch.int32),
            torch.tensor([len(prompt)], dtype=torch.int32),
            SamplingConfig(end_id=50257, pad_id=50257),
            encoder_output=torch.zeros(1, AUDIO_POSITIONS, dimensions.width, dtype=torch.float16),
            encoder_input_lengths=torch.tensor([AUDIO_POSITIONS], dtype=torch.int32),
        )
    return list(fake_tensorrt.executions)


def main():
    checkout, weights, folder = map(Path, sys.argv[1:])
    fake_tensorrt.install(checkout)
    dimensions = read_manifest(weights, WeightsManifest).dimensions
    site = Site(weights, folder, dimensions, next(plans("trtllm", dimensions)), "tensorrt")
    found = {stack: build(site, stack) for stack in ("encoder", "decoder")}
    found["steps"] = {
        len(prompt): {"ours": our_steps(site, prompt), "theirs": their_steps(site, prompt)}
        for prompt in PROMPTS
    }
    found["example"] = example_configs(checkout, dimensions)
    (folder / "probe.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
