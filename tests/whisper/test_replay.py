"""What `cuda` captures as graphs gives the same when it is replayed. These need no GPU."""

from dataclasses import replace

import torch

from edged.backends import cuda
from edged.backends.native import NativeBackend
from edged.jobs import Job
from edged.whisper.lexicon import Lexicon
from edged.whisper.ops import Ops
from edged.whisper.runner import Runner
from edged.whisper.transcriber import Transcriber
from tests.doubles.graphs import ReplayedOps, ReplayingRunner
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.engines import SPLIT_VOTE, opening_with
from tests.whisper.test_context import ABOUT_ZORVANA


def backend_of(site, runner):
    site = replace(site, plan=replace(site.plan, batch=2, buckets=(384, 1500)))
    is_replayed = isinstance(runner, ReplayingRunner)
    ops = ReplayedOps(runner) if is_replayed else Ops(runner.device, torch.float32)
    return NativeBackend(site, ops, runner, cuda.WIDTHS, lambda: None)


def test_batches_drafts_context_vocabulary_and_word_times_survive_replay(site):
    direct, replayed = (
        Transcriber(backend_of(site, runner), Lexicon(site.weights), lambda: None)
        for runner in (Runner(torch.device("cpu")), ReplayingRunner())
    )
    door, name = Job(samples_of("door")), Job(samples_of("name"))
    (draft,) = direct.transcribe([door])
    heard = []
    for jobs in (
        [door, name],
        [replace(door, draft=draft)],
        [door, replace(name, context=ABOUT_ZORVANA)],
        [replace(name, vocabulary=("Zorvana",), word_times=True)],
        [replace(door, word_times=True)],
    ):
        transcripts = replayed.transcribe(jobs)
        assert transcripts == direct.transcribe(jobs)
        heard.append("Zorvana" in transcripts[-1].text)
    assert heard == [False, False, True, True, False]


def test_rival_readings_survive_replay(site):
    transcriber = opening_with(SPLIT_VOTE, site, backend_of(site, ReplayingRunner()))
    door = Job(samples_of("door"))
    for _ in range(2):
        partial, final = transcriber.transcribe([replace(door, partial=True), door])
        assert words(partial.text)[0] == "and"
        assert words(final.text) == words(TEXTS["door"])
