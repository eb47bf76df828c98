"""Our converter, bindings and decoding loop, over the stand-in's arithmetic."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from edged import channel
from edged.backends import trtllm
from edged.backends.loading import load_transcriber
from edged.backends.trtllm import backend as backend_module
from edged.backends.trtllm.bindings import decoder_bindings, encoder_bindings
from edged.backends.trtllm.checkpoint import pack, write_checkpoint
from edged.engine.plan import MIB
from edged.errors import EdgedError
from edged.jobs import MAX_JOB_SAMPLES, EngineRequest, Job
from edged.whisper.backend import MOST_SKIMMED
from edged.whisper.features import LogMel
from edged.whisper.lexicon import Lexicon
from edged.whisper.model import Decoder, Encoder
from edged.whisper.ops import Ops
from edged.whisper.padding import Padding
from edged.whisper.weights import Part
from tests.recordings import TEXTS, samples_of, words
from tests.trtllm.processes import running_worker
from tests.whisper.test_context import ABOUT_ZORVANA

pytestmark = pytest.mark.usefixtures("orin")


@pytest.fixture
def checks_only(orin, monkeypatch):
    """The stand-in checks every binding, but skips the arithmetic."""
    from tensorrt_llm.arithmetic import Model

    monkeypatch.setattr(Model, "encode", lambda *arguments: 0)
    monkeypatch.setattr(Model, "decode", lambda *arguments: 0)


def load(site):
    return trtllm.load(site, poll=lambda: None)


def feed(backend, token, position):
    return backend.feed(torch.tensor([[token]]), torch.tensor([position]))


def test_speech_comes_out_as_its_words_with_no_executor_installed(site, capsys):
    """Without one there is no "Encoder tokens are not given", and no unbound `vocab_size`."""
    transcriber = load_transcriber(site)
    # The longer comes first, so that the other would show anything left in the caches.
    for name in ("story", "door"):
        (transcript,) = transcriber.transcribe([Job(samples_of(name))])
        assert (words(transcript.text), transcript.language) == (words(TEXTS[name]), "en")
    assert capsys.readouterr().out == ""
    with pytest.raises(ImportError):
        from tensorrt_llm.runtime import ModelRunnerCpp  # noqa: F401


def test_takes_a_vocabulary_and_owns_up_to_having_no_word_times(site):
    transcriber = load_transcriber(site)
    (transcript,) = transcriber.transcribe([Job(samples_of("name"), vocabulary=("Zorvana",))])
    assert "Zorvana" in transcript.text and not transcriber.can_time_words


def test_the_text_before_spells_a_name_and_is_read_in_one_pass(site, monkeypatch):
    transcriber, passes = load_transcriber(site), []

    def counted(decoder, tokens, position, usual=backend_module.set_step):
        passes.append(tokens.shape[1])
        usual(decoder, tokens, position)

    monkeypatch.setattr(backend_module, "set_step", counted)
    long_talk = replace(ABOUT_ZORVANA, text=f"{ABOUT_ZORVANA.text} " * 9)
    job = Job(samples_of("name"), context=long_talk, vocabulary=("workshop",))
    assert "Zorvana" in transcriber.transcribe([job])[0].text
    assert [count for count in passes if count > 1] == [MOST_SKIMMED]
    assert "Zorvana" not in transcriber.transcribe([replace(job, context=None)])[0].text


def test_logits_are_those_of_our_own_model(site, monkeypatch):
    # With TensorRT-LLM's tanh form of GELU set aside, only float16's rounding is left to differ.
    monkeypatch.setattr("tensorrt_llm.arithmetic.gelu", torch.nn.functional.gelu)
    samples, ops = samples_of("door"), Ops(torch.device("cpu"), torch.float32)
    window = torch.from_numpy(np.pad(samples, (0, MAX_JOB_SAMPLES - len(samples))))
    features, padding = LogMel(site.dimensions.mels, ops.device)(window), Padding.none(ops)
    decoder = Decoder(site.weights, site.dimensions, ops, slots=1)
    encoder = Encoder(site.weights, site.dimensions, ops)
    decoder.hear(encoder(features, padding, lambda: None), padding)
    prompt = Lexicon(site.weights).prompt("en")
    expected = decoder(torch.tensor([prompt]), torch.arange(len(prompt)))[0]

    backend = load(site)
    backend.encode(samples, slot=0, full_window=True)
    for position, token in enumerate(prompt):
        logits = feed(backend, token, position)[0, 0].float()
        torch.testing.assert_close(logits, expected[position], atol=0.05, rtol=0)
    backend.skim(prompt[:-1])
    logits = feed(backend, prompt[-1], len(prompt) - 1)[0, 0].float()
    torch.testing.assert_close(logits, expected[-1], atol=0.05, rtol=0)


def test_packing_matches_tensorrt_llm_byte_for_byte():
    weight = (torch.arange(64 * 128) % 251 - 125).to(torch.int8).view(64, 128)
    # Of what its C++ function preprocess_weights_for_mixed_gemm makes of this matrix for sm_87.
    digest = "e9e7536001b18ef4f08f2ad775ddce195d866f95fef82549ab0ca2382cfef717"
    assert hashlib.sha256(pack(weight).numpy().tobytes()).hexdigest() == digest


def test_int8_weights_are_not_rounded_again(site, tmp_path):
    from tensorrt_llm.arithmetic import unpack

    write_checkpoint(site.weights, site.dimensions, "encoder", tmp_path)
    theirs = safetensors.torch.load_file(tmp_path / "rank0.safetensors")
    ours = Part.read(site.weights, "encoder.3").matrix("down")
    assert torch.equal(unpack(theirs["encoder_layers.3.mlp.proj.weight"]).T, ours.weight.int())


def test_caches_have_the_planned_size_and_only_host_tensors_are_on_the_host(site):
    """There is no pool to come up short, as in "maxTokensInPagedKvCache must be large enough"."""
    audio = encoder_bindings(site.dimensions, torch.device("meta"))
    text = decoder_bindings(site.dimensions, audio.outputs["encoder_output"])
    cache_bytes = sum(tensor.nbytes for name, tensor in text.outputs.items() if name != "logits")
    (planned,) = (item.mib for item in site.plan.serving if item.name == "decoder caches")
    assert planned - 1 < cache_bytes / MIB <= planned
    for name, tensor in (audio.inputs | audio.outputs | text.inputs | text.outputs).items():
        assert tensor.device.type == ("cpu" if name.startswith("host_") else "meta"), name


def test_odd_lengths_reach_the_engine_as_3000_frames_in_the_same_buffers(
    site, checks_only, monkeypatch
):
    from tensorrt_llm.runtime import Session

    backend, seen = load(site), []

    def run(self, inputs, outputs, stream):
        seen.append((inputs["input_features"].data_ptr(), inputs["input_features"].shape))
        return True

    monkeypatch.setattr(Session, "run", run)
    # The middle four are the frame counts in the public report of an illegal memory access.
    for frames in (0, 1, 2798, 2838, 2926, 2966, 3000):
        backend.encode(np.zeros(frames * 160, np.float32), slot=0, full_window=False)
    assert seen == [(seen[0][0], (1, 80, 3000))] * 7
    with pytest.raises(ValueError, match="longer than Whisper's window"):
        backend.encode(np.zeros(MAX_JOB_SAMPLES + 1, np.float32), slot=0, full_window=False)


def test_positions_beyond_the_cache_never_reach_the_engine(site, checks_only):
    backend = load(site)
    for position in range(448):
        feed(backend, 0, position)
    for position in (448, -1):
        with pytest.raises(ValueError, match=f"position {position}"):
            feed(backend, 0, position)
    with pytest.raises(ValueError, match="takes one"):
        backend.feed(torch.tensor([[0, 0]]), torch.arange(2))
    with pytest.raises(ValueError, match="a prompt of 129"):
        backend.skim([0] * (MOST_SKIMMED + 1))
    backend.skim([0] * 5)
    with pytest.raises(ValueError, match="5 of them as a prompt"):
        feed(backend, 0, 4)
    backend.encode(samples_of("stop"), slot=0, full_window=True)
    with pytest.raises(ValueError, match="position 1, with 0"):
        feed(backend, 0, 1)


def test_worker_sends_only_host_data_and_ends_at_a_cuda_error(trtllm_state, fault):
    """No tensor crosses a process, so there is no "Failed to open the cudaIpcHandle"."""
    with running_worker(EngineRequest(trtllm_state, "tiny", "auto")) as worker:
        assert (worker.ready.backend, worker.ready.batch) == ("trtllm", 1)
        done = worker.ask(samples_of("door"))
        assert words(done.transcripts[0].text) == words(TEXTS["door"])
        assert b"torch" not in channel.frame((worker.ready, done))

        fault("illegal access")
        assert "illegal memory access" in worker.ask(samples_of("door")).reason
        assert worker.process.wait() == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("enqueue", "could not run the encoder"), ("no context", "could not load the encoder")],
)
def test_a_failure_inside_tensorrt_is_one_line(site, fault, name, message):
    fault(name)
    with pytest.raises(EdgedError, match=message):
        load(site)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("build_config", {"speculative_decoding_mode": 8}, "speculative_decoding_mode = 8"),
        ("build_config", {"max_beam_width": 4}, "max_beam_width = 4"),
        ("build_config", {"plugin_config": {"paged_kv_cache": True}}, "paged_kv_cache = True"),
        ("pretrained_config", {"mapping": {"world_size": 2}}, "world_size = 2"),
        ("pretrained_config", {"quantization": None}, "quant_algo = None"),
    ],
)
def test_another_build_mode_is_refused_at_load(site, tmp_path, section, change, message):
    """Lookahead among them, whose missing configuration would otherwise be an assertion."""
    config = json.loads((site.folder / "encoder/config.json").read_text())
    config[section] |= change
    shutil.copytree(site.folder / "encoder", tmp_path / "encoder")
    (tmp_path / "encoder/config.json").write_text(json.dumps(config))
    with pytest.raises(EdgedError, match=message):
        load(replace(site, folder=tmp_path))


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("encoder_input_lengths", None, "has no tensor encoder_input_lengths"),
        ("cross_attention_mask", ["int32", [1], [1]], "unknown tensor cross_attention_mask"),
        ("input_ids", ["int64", [1, 1], [1, 1]], "has input_ids as int64"),
        ("encoder_max_input_length", ["int32", [1], [1024]], "refuses an input"),
    ],
)
def test_an_engine_with_other_tensors_is_refused_at_load(
    site, checks_only, monkeypatch, name, entry, message
):
    from tensorrt_llm import contract

    def inputs(config, usual=contract.inputs):
        tensors = usual(config)
        if "input_ids" in tensors:
            tensors[name] = entry
        return {name: entry for name, entry in tensors.items() if entry}

    monkeypatch.setattr(contract, "inputs", inputs)
    with pytest.raises(EdgedError, match=message):
        load(site)


def test_an_engine_that_would_overrun_an_output_is_refused_at_load(site, checks_only):
    smaller = replace(site.dimensions, vocabulary=site.dimensions.vocabulary - 1)
    with pytest.raises(EdgedError, match="would write logits"):
        load(replace(site, dimensions=smaller))


def test_the_stand_in_rejects_a_wrong_binding(site, checks_only, monkeypatch):
    def off_by_one(decoder, token, position, right=backend_module.set_step):
        right(decoder, token, position)
        decoder.inputs["sequence_length"].sub_(1)

    monkeypatch.setattr(backend_module, "set_step", off_by_one)
    with pytest.raises(AssertionError, match="sequence_length"):
        load(site)
