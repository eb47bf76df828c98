from pathlib import Path

import numpy as np
import pytest

from edged.bench.engine import start_worker
from edged.engine.machine import kib_field
from edged.engine.plan import plans
from edged.engine.recipes import known_models
from edged.jobs import SAMPLE_RATE, EngineRequest, Job
from tests.recordings import samples_of


def mib(worker, field):
    return kib_field(Path(f"/proc/{worker.pid}/status"), field) // 1024


def planned_mib(model):
    plan = next(plans("cpu", known_models()[model].dimensions))
    return {item.name: item.mib for item in plan.serving}


def padded(seconds):
    speech = samples_of("door")
    return Job(np.pad(speech, (0, seconds * SAMPLE_RATE - len(speech))))


def test_utterances_of_many_lengths_reuse_one_workspace(state_dir):
    with start_worker(EngineRequest(state_dir, "tiny", "cpu"), print) as worker:
        worker.transcribe([padded(5)])
        at_first = mib(worker, "RssAnon")
        for seconds in range(8, 31, 2):
            worker.transcribe([padded(seconds)])
        assert mib(worker, "RssAnon") - at_first < planned_mib("tiny")["workspace"]


@pytest.mark.thorough
def test_turbo_loads_without_a_peak_and_serves_within_its_plan(tmp_path):
    with start_worker(EngineRequest(tmp_path, "turbo", "cpu"), print) as worker:
        assert mib(worker, "VmHWM") < mib(worker, "VmRSS") + 30
        worker.transcribe([padded(seconds) for seconds in (20, 25, 30)])
        *workers, _supervisor = planned_mib("turbo").values()
        # Mapped code is left out of the plan, since the kernel can drop it.
        assert mib(worker, "VmHWM") - mib(worker, "RssFile") < sum(workers)
