import pytest
import torch

from edged.jobs import MAX_JOB_SAMPLES
from edged.samples import CALIBRATION, read_sample
from edged.whisper.dimensions import POSITION_SAMPLES
from edged.whisper.features import LogMel
from edged.whisper.model import Encoder
from edged.whisper.ops import Ops
from edged.whisper.padding import FLOOR_POSITIONS, MARGIN_POSITIONS, Padding

OPS = Ops(torch.device("cpu"), torch.float32)


@pytest.fixture(scope="module")
def padding(site):
    return Padding.read(site.weights, OPS, fewest_live=site.plan.buckets[0])


@torch.inference_mode()
def test_is_exact_for_the_clip_that_it_was_cached_from(site, padding):
    encoder = Encoder(site.weights, site.dimensions, OPS)
    clip = torch.from_numpy(read_sample(CALIBRATION))

    def encode(live, padding):
        window = torch.nn.functional.pad(clip, (0, live * POSITION_SAMPLES - len(clip)))
        return encoder(LogMel(80, OPS.device)(window), padding, lambda: None)

    live = padding.live_needed(len(clip))
    expected = encode(1500, Padding.none(OPS))[padding.order[:live]]
    assert live < 200
    assert (encode(live, padding) - expected).norm() / expected.norm() < 2e-3


@pytest.mark.parametrize("samples", [0, 1, 16000, 80001, 470000, MAX_JOB_SAMPLES])
def test_the_speech_its_margin_and_the_calibration_clip_are_always_live(padding, samples):
    live = set(padding.order[: padding.live_needed(samples)].tolist())
    speech = min(1500, samples // POSITION_SAMPLES + MARGIN_POSITIONS)
    assert live >= set(range(max(speech, FLOOR_POSITIONS)))
    assert len(read_sample(CALIBRATION)) // POSITION_SAMPLES + MARGIN_POSITIONS <= FLOOR_POSITIONS
