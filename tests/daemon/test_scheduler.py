import numpy as np
import pytest

from edged.daemon.scheduler import MAX_WAITING_PIECES, Kind, Lost, Scheduler, Strikes, Work
from edged.jobs import Job, Transcript

HEARD = Transcript("words", "en", 1, ())


class Bench:
    def __init__(self):
        self.scheduler = Scheduler(backlog_samples=300, partial_share=0.25)
        self.outcomes = {}

    def add(self, kind, strikes=None):
        def finish(work, outcome):
            assert work not in self.outcomes
            self.outcomes[work] = outcome

        work = Work(kind, Job(np.zeros(100, np.float32)), finish, strikes or Strikes())
        self.scheduler.add(work)
        return work

    def run(self, size=4, seconds=0, now=0):
        batch = self.scheduler.take_batch(size, now)
        if batch:
            self.scheduler.batch_done((HEARD,) * len(batch), seconds, now + seconds)
        return batch


@pytest.fixture
def bench():
    return Bench()


def test_finals_then_partials_then_files_each_in_batches(bench):
    files = [bench.add(Kind.FILE) for _ in range(5)]
    partial, early, final = map(bench.add, (Kind.PARTIAL, Kind.EARLY, Kind.FINAL))
    assert list(iter(bench.run, [])) == [[final, early], [partial], files[:4], files[4:]]


def test_partials_keep_to_their_share_and_delay_nothing_else(bench):
    bench.add(Kind.PARTIAL)
    bench.run(seconds=1)
    partial, file = bench.add(Kind.PARTIAL), bench.add(Kind.FILE)
    assert bench.run(now=1) == [file]
    assert bench.run(now=3.9) == []
    assert bench.run(now=4) == [partial]


@pytest.mark.parametrize(
    ("running", "arriving", "cancels"),
    [
        (Kind.PARTIAL, Kind.FINAL, True),
        (Kind.FILE, Kind.EARLY, True),
        (Kind.FILE, Kind.PARTIAL, False),
        (Kind.EARLY, Kind.FINAL, False),
    ],
)
def test_what_is_cancelled_for_what(bench, running, arriving, cancels):
    bench.add(running)
    bench.scheduler.take_batch(4, 0)
    assert not bench.scheduler.should_cancel
    bench.add(arriving)
    assert bench.scheduler.should_cancel == cancels


def test_a_cancelled_file_goes_again_and_a_cancelled_partial_does_not(bench):
    for kind, again in ((Kind.FILE, True), (Kind.PARTIAL, False)):
        work = bench.add(kind)
        bench.scheduler.take_batch(4, 0)
        bench.scheduler.batch_done(None, 0, 0)
        assert (bench.run() == [work]) == again


def test_withdrawn_work_is_cancelled_and_never_reported(bench):
    work = bench.add(Kind.EARLY)
    bench.scheduler.take_batch(4, 0)
    bench.scheduler.withdraw(work)
    assert bench.scheduler.should_cancel
    bench.scheduler.batch_done((HEARD,), 0, 0)
    assert not bench.outcomes


def test_suspects_go_alone_so_that_only_the_guilty_one_is_lost(bench):
    guilty, innocent = bench.add(Kind.FINAL), bench.add(Kind.FINAL)
    for expected in ([guilty, innocent], [guilty]):
        assert bench.scheduler.take_batch(4, 0) == expected
        bench.scheduler.worker_died()
    assert bench.run() == [innocent]
    assert bench.outcomes == {guilty: Lost("engine"), innocent: HEARD}


def test_a_death_during_a_withdrawn_partial_counts_against_its_utterance(bench):
    partial = bench.add(Kind.PARTIAL)
    bench.scheduler.take_batch(4, 0)
    bench.scheduler.withdraw(partial)
    final = bench.add(Kind.FINAL, partial.strikes)
    bench.scheduler.worker_died()
    bench.scheduler.take_batch(4, 0)
    bench.scheduler.worker_died()
    assert bench.outcomes == {final: Lost("engine")}


def test_the_queues_are_bounded_and_count_what_they_drop(bench):
    finals = [bench.add(Kind.FINAL) for _ in range(4)]
    pieces = [bench.add(Kind.FILE) for _ in range(MAX_WAITING_PIECES + 1)]
    assert bench.outcomes == {finals[0]: Lost("overload"), pieces[-1]: Lost("busy")}
    assert (bench.scheduler.dropped_finals, bench.scheduler.refused_pieces) == (1, 1)
