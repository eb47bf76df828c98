"""The whole `cuda` back end, with real weights. These need a GPU."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from edged.bench.engine import start_worker
from edged.jobs import EngineRequest, Job
from tests.recordings import TEXTS, samples_of, words
from tests.whisper.test_context import ABOUT_ZORVANA

pytestmark = pytest.mark.gpu
NAMES = ["story", "door", "weather"]


def assert_hears_batches_and_drafts(state, kernels):
    with start_worker(EngineRequest(state, "tiny", "cuda"), print) as worker:
        jobs = [Job(samples_of(name)) for name in NAMES]
        together = worker.transcribe(jobs)
        drafts = [together[0], together[0], replace(together[2], language="fr")]
        for name, job, plain, draft in zip(NAMES, jobs, together, drafts, strict=True):
            assert words(plain.text) == words(TEXTS[name])
            assert worker.transcribe([replace(job, draft=draft)])[0].tokens == plain.tokens
        named = Job(samples_of("name"), vocabulary=("Zorvana",), word_times=True)
        timed = worker.transcribe([jobs[1], named])[1].words
        assert timed[4].text == " Zorvana" and timed[4].start == pytest.approx(1.05, abs=0.15)
        following = Job(samples_of("name"), context=ABOUT_ZORVANA)
        assert "Zorvana" in worker.transcribe([jobs[1], following])[1].text
    assert worker.ready.kernels == kernels


def test_hears_the_words_on_triton_kernels(tmp_path):
    assert_hears_batches_and_drafts(tmp_path, "triton")


def test_falls_back_to_pytorch_where_triton_has_no_compiler(tmp_path):
    broken = {"EDGED_STATE_DIR": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path), "CC": "false"}
    command = [sys.executable, "-m", "edged", "build", "--model", "tiny", "--backend", "cuda"]
    result = subprocess.run(command, env=os.environ | broken, capture_output=True, text=True)
    assert "triton kernels are set aside" in result.stderr
    assert_hears_batches_and_drafts(tmp_path, "pytorch")
