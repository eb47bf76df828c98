"""Times the engine worker on bundled speech, through the channel that the supervisor uses."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from edged import channel
from edged.audio.files import read_file
from edged.daemon.link import WORKER_MODULE
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE, Batch, EngineRequest, Job, Progress, Ready, Transcript
from edged.samples import ERRAND

_TYPICAL_SECONDS = 5
_OTHER_SECONDS = (1, 15, 28)
_SOURCES = 4
# Each figure is the median of as many runs as fit in this time, between these two counts.
_SECONDS_A_FIGURE = 2
_FEWEST_RUNS, _MOST_RUNS = 3, 21


class Worker:
    def __init__(self, pid: int, link: channel.Channel, report: Callable[[Progress], None]) -> None:
        self.pid = pid
        self._link = link
        self._report = report
        self.ready: Ready = self._answer()

    def transcribe(self, jobs: list[Job]) -> list[Transcript]:
        transcripts = []
        for first in range(0, len(jobs), self.ready.batch):
            self._link.send(Batch(tuple(jobs[first : first + self.ready.batch])))
            transcripts += self._answer().transcripts
        return transcripts

    def median_ms(self, jobs: list[Job]) -> float:
        self.transcribe(jobs)
        times: list[float] = []
        while len(times) < (_MOST_RUNS if sum(times) < _SECONDS_A_FIGURE else _FEWEST_RUNS):
            started = time.perf_counter()
            self.transcribe(jobs)
            times.append(time.perf_counter() - started)
        return 1000 * statistics.median(times)

    def _answer(self) -> Any:
        try:
            return self._link.receive_answer(self._report)
        except (EOFError, ConnectionError):
            raise EdgedError("The engine's process died; run `edged doctor`.") from None


@contextmanager
def start_worker(request: EngineRequest, report: Callable[[Progress], None]) -> Iterator[Worker]:
    with channel.run_child(WORKER_MODULE) as (child, link):
        link.send(request)
        yield Worker(child.pid, link, report)


def time_engine(worker: Worker) -> dict[str, float]:
    """Milliseconds from samples to text, by what was transcribed."""
    speech = np.concatenate(list(read_file(str(ERRAND))))

    def job(seconds: int) -> Job:
        return Job(np.resize(speech, seconds * SAMPLE_RATE))

    typical = job(_TYPICAL_SECONDS)
    drafted = replace(typical, draft=worker.transcribe([typical])[0])
    work = {
        f"{seconds} s": [job(seconds)] for seconds in sorted([_TYPICAL_SECONDS, *_OTHER_SECONDS])
    }
    work[f"{_TYPICAL_SECONDS} s with a correct draft"] = [drafted]
    work[f"{_SOURCES} sources of {_TYPICAL_SECONDS} s"] = [typical] * _SOURCES
    return {name: worker.median_ms(jobs) for name, jobs in work.items()}
