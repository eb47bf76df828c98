"""The whole `cuda` back end, with real weights. These need a GPU."""

import gc
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from edged.backends import cuda
from edged.backends.graphs import GraphRunner
from edged.bench.engine import start_worker
from edged.build.builder import Builder
from edged.build.selection import select
from edged.jobs import EngineRequest, Job
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.engines import SPLIT_VOTE, opening_with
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


def test_rival_readings_are_weighed_in_graphs_and_leave_the_next_job_alone(tmp_path):
    site = Builder(tmp_path, select(EngineRequest(tmp_path, "tiny", "cuda")), print).fastest()
    transcriber = opening_with(SPLIT_VOTE, site, cuda.load(site, lambda: None))
    door = Job(samples_of("door"))
    for _ in range(2):
        first, partial, last = transcriber.transcribe([door, replace(door, partial=True), door])
        assert words(partial.text)[0] == "and"
        assert words(first.text) == words(last.text) == words(TEXTS["door"])


def test_a_dead_graph_does_not_spoil_a_capture():
    runner, count = GraphRunner(cuda.cuda_device()), torch.zeros(1, device="cuda")
    held = [runner.capture(count.zero_)]

    def work():
        if torch.cuda.is_current_stream_capturing():
            cycle = [held.pop()]
            cycle.append(cycle)
            del cycle
            # Enough new objects to set off the collector.
            held.extend([] for _ in range(500_000))
        count.add_(1)

    runner.capture(work)()
    assert count.item() == 2 and gc.isenabled()


def test_falls_back_to_pytorch_where_triton_has_no_compiler(tmp_path):
    broken = {"EDGED_STATE_DIR": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path), "CC": "false"}
    command = [sys.executable, "-m", "edged", "build", "--model", "tiny", "--backend", "cuda"]
    result = subprocess.run(command, env=os.environ | broken, capture_output=True, text=True)
    assert "triton kernels are set aside" in result.stderr
    assert_hears_batches_and_drafts(tmp_path, "pytorch")
