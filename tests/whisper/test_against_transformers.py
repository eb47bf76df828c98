"""With quantisation, 16-bit attention and cached padding off, the model is Whisper."""

from dataclasses import replace

import pytest
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from edged.backends import cpu
from edged.backends.loading import load_transcriber
from edged.build.calibrate import calibrate
from edged.build.checkpoint import Checkpoint
from edged.build.convert import convert
from edged.engine.manifest import Site
from edged.engine.plan import plans
from edged.jobs import MAX_JOB_SAMPLES, Job
from edged.whisper.features import LogMel
from tests.recordings import samples_of


def their_features(samples, mels=80):
    extractor = WhisperFeatureExtractor(feature_size=mels)
    return extractor(samples, sampling_rate=16000, return_tensors="pt").input_features


@pytest.fixture(scope="module", params=["tiny", "tiny.en"])
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("float")
    checkpoint = Checkpoint(request.param, print)
    dimensions = checkpoint.dimensions()
    convert(checkpoint, folder, print, quantise=False)
    calibrate(folder, dimensions, print)
    site = Site(folder, folder, dimensions, replace(next(plans("cpu", dimensions)), batch=1), "")
    theirs = WhisperForConditionalGeneration.from_pretrained(f"openai/whisper-{request.param}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "best_ops", cpu.CpuOps)
        return load_transcriber(site, full_window=True), theirs


@pytest.mark.parametrize("mels", [80, 128])
def test_features_match(mels):
    samples = samples_of("story")
    window = torch.nn.functional.pad(torch.from_numpy(samples), (0, MAX_JOB_SAMPLES - len(samples)))
    ours = LogMel(mels, window.device)(window)
    torch.testing.assert_close(ours.T, their_features(samples, mels)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["door", "story"])
@torch.inference_mode()
def test_greedy_tokens_and_logits_match(pair, name):
    ours, theirs = pair
    samples = samples_of(name)
    encoded = theirs.get_encoder()(their_features(samples))
    (transcript,) = ours.transcribe([Job(samples)])
    generated = theirs.generate(encoder_outputs=encoded)[0].tolist()
    assert list(transcript.tokens) == [token for token in generated if token < ours.lexicon.end]

    tokens = torch.tensor([[*ours.lexicon.prompt("en"), *transcript.tokens]])
    logits = ours.backend.feed(tokens, torch.arange(tokens.shape[1]))
    expected = theirs(encoder_outputs=encoded, decoder_input_ids=tokens).logits
    torch.testing.assert_close(logits, expected, atol=2e-3, rtol=0)
