import numpy as np
import pytest

from edged.daemon.scheduler import MAX_WAITING_PIECES, Kind, Lost, Scheduler, Strikes, Work
from edged.jobs import Job, Transcript

HEARD = Transcript("words", "en", 1, ())


class Bench:
    def __init__(self, backlog_samples=300):
        self.scheduler = Scheduler(backlog_samples, partial_share=0.25)
        self.outcomes = {}

    def add(self, kind, strikes=None, source=""):
        def finish(work, outcome):
            assert work not in self.outcomes
            self.outcomes[work] = outcome

        work = Work(kind, Job(np.zeros(100, np.float32)), finish, strikes or Strikes(), source)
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


def test_finals_then_clients_then_partials_then_files_each_in_batches(bench):
    files = [bench.add(Kind.FILE) for _ in range(5)]
    kinds = Kind.PARTIAL, Kind.CLIENT, Kind.EARLY, Kind.FINAL
    partial, client, early, final = map(bench.add, kinds)
    assert list(iter(bench.run, [])) == [[final, early], [client], [partial], files[:4], files[4:]]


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
        (Kind.PARTIAL, Kind.EARLY, False),
        (Kind.PARTIAL, Kind.CLIENT, True),
        (Kind.FILE, Kind.CLIENT, True),
        (Kind.CLIENT, Kind.CLIENT, False),
        (Kind.CLIENT, Kind.EARLY, False),
        (Kind.CLIENT, Kind.FINAL, True),
    ],
)
def test_what_is_cancelled_for_what(bench, running, arriving, cancels):
    bench.add(running)
    bench.scheduler.take_batch(4, 0)
    assert not bench.scheduler.should_cancel
    bench.add(arriving)
    assert bench.scheduler.should_cancel == cancels


def test_a_cancelled_file_goes_again_and_a_cancelled_partial_does_not(bench):
    for kind, again in ((Kind.FILE, True), (Kind.CLIENT, True), (Kind.PARTIAL, False)):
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


@pytest.mark.parametrize("kind", [Kind.FINAL, Kind.CLIENT])
def test_suspects_go_alone_so_that_only_the_guilty_one_is_lost(bench, kind):
    guilty, innocent = bench.add(kind), bench.add(kind)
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


def test_a_full_queue_of_files_shuts_out_no_client(bench):
    for _ in range(MAX_WAITING_PIECES):
        bench.add(Kind.FILE)
    clients = [bench.add(Kind.CLIENT) for _ in range(MAX_WAITING_PIECES + 1)]
    assert bench.outcomes == {clients[-1]: Lost("busy")}


@pytest.mark.parametrize("size", [1, 2, 4])
def test_sources_take_turns_and_each_keeps_its_order(size):
    bench = Bench(backlog_samples=1000)
    a1, a2, a3, a4, b1, b2, c1 = (bench.add(Kind.FINAL, source=name) for name in "aaaabbc")
    served = [work for batch in iter(lambda: bench.run(size), []) for work in batch]
    assert served == [a1, b1, c1, a2, b2, a3, a4]


def test_a_source_that_always_asks_first_does_not_take_every_partial(bench):
    served = ""
    for _ in range(6):
        asked = [bench.add(Kind.PARTIAL, source=name) for name in "abc"]
        served += bench.run(size=1)[0].source
        for work in asked:
            bench.scheduler.withdraw(work)
    assert served == "abcabc"


def test_overload_costs_the_source_that_caused_it(bench):
    quiet = bench.add(Kind.FINAL, source="quiet")
    chatty = [bench.add(Kind.FINAL, source="chatty") for _ in range(4)]
    assert bench.outcomes == dict.fromkeys(chatty[:2], Lost("overload"))
    assert bench.run() == [quiet, *chatty[2:]]


def test_a_running_batch_that_fills_the_backlog_costs_no_other_source(bench):
    for _ in range(3):
        bench.add(Kind.FINAL, source="chatty")
    bench.scheduler.take_batch(4, 0)
    bench.add(Kind.FINAL, source="quiet")
    assert not bench.outcomes
