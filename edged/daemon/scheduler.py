"""Decides what the engine does next, and what is given up. No I/O and no clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from edged.jobs import Job, Transcript

MAX_WAITING_PIECES = 64


class Kind(IntEnum):
    """In order of urgency."""

    FINAL = 0
    EARLY = 1
    """A final pass begun in a pause, which may yet turn out to be mid-sentence."""
    PARTIAL = 2
    FILE = 3


@dataclass(frozen=True)
class Lost:
    reason: str


@dataclass(eq=False)
class Strikes:
    """How many workers have died holding some audio. All passes over one utterance share it."""

    count: int = 0


@dataclass(eq=False)
class Work:
    kind: Kind
    job: Job
    finish: Callable[["Work", Transcript | Lost], None]
    """Called at most once, and never for work that is withdrawn or for a cancelled partial."""
    strikes: Strikes = field(default_factory=Strikes)

    @property
    def is_barred(self) -> bool:
        """A second chance is only for a result that someone is owed."""
        return self.strikes.count > (1 if self.kind in (Kind.FINAL, Kind.FILE) else 0)


class Scheduler:
    def __init__(self, backlog_samples: int, partial_share: float) -> None:
        self._backlog_limit = backlog_samples
        self._rest_per_second = 1 / partial_share - 1
        self._waiting: list[Work] = []
        self._batch: list[Work] = []
        self._withdrawn: set[Work] = set()
        self.partials_resume_at = 0.0
        self.dropped_partials = 0
        self.dropped_finals = 0
        self.refused_pieces = 0

    @property
    def backlog(self) -> int:
        """Samples of ended utterances that have no transcript yet."""
        finals = (work for work in self._batch + self._waiting if work.kind is Kind.FINAL)
        return sum(len(work.job.samples) for work in finals)

    @property
    def waiting_pieces(self) -> int:
        return len(self._of_kind(Kind.FILE))

    @property
    def is_busy(self) -> bool:
        return bool(self._batch)

    @property
    def should_cancel(self) -> bool:
        """Whether the running batch is unwanted, or stands in the way of a final."""
        wanted = self._wanted()
        if any(work.kind <= Kind.EARLY for work in wanted):
            return False
        is_blocking = any(work.kind <= Kind.EARLY for work in self._waiting)
        return self.is_busy and (is_blocking or not wanted)

    def is_running(self, work: Work) -> bool:
        return work in self._batch

    def add(self, work: Work) -> None:
        if work.kind is Kind.FILE and self.waiting_pieces >= MAX_WAITING_PIECES:
            self.refused_pieces += 1
            self._lose(work, "busy")
        elif work.is_barred:
            self._lose(work, "engine")
        else:
            self._waiting.append(work)
            self._bound_backlog()

    def reclassify(self, work: Work, kind: Kind) -> None:
        work.kind = kind
        self._bound_backlog()

    def withdraw(self, work: Work) -> None:
        if work in self._waiting:
            self._waiting.remove(work)
        elif work in self._batch and work not in self._withdrawn:
            self._withdrawn.add(work)
        else:
            return
        self.dropped_partials += 1

    def take_batch(self, size: int, now: float) -> list[Work]:
        """Starts the next batch, if the engine is free and anything is due."""
        due = [
            work
            for work in self._waiting
            if work.kind is not Kind.PARTIAL or now >= self.partials_resume_at
        ]
        if self.is_busy or not due:
            return []
        # The sort is stable, so each source's finals keep their order.
        due.sort(key=lambda work: work.kind)
        # Audio that a worker died holding goes alone, so that a second death convicts only it.
        for work in due[: 1 if due[0].strikes.count else size]:
            if self._batch and (work.strikes.count or _tier(work) != _tier(due[0])):
                break
            self._batch.append(work)
            self._waiting.remove(work)
        return list(self._batch)

    def batch_done(
        self, transcripts: tuple[Transcript, ...] | None, seconds: float, now: float
    ) -> None:
        """`transcripts` is None for a batch that was cancelled."""
        batch, wanted = self._end_batch()
        if all(work.kind is Kind.PARTIAL for work in wanted):
            rest = seconds * self._rest_per_second
            self.partials_resume_at = max(self.partials_resume_at, now) + rest
        if transcripts is None:
            again = [work for work in wanted if work.kind is not Kind.PARTIAL]
            self.dropped_partials += len(wanted) - len(again)
            self._waiting[:0] = again
            return
        for work, transcript in zip(batch, transcripts, strict=True):
            if work in wanted:
                work.finish(work, transcript)

    def worker_died(self) -> None:
        batch, wanted = self._end_batch()
        for strikes in {work.strikes for work in batch}:
            strikes.count += 1
        self._waiting[:0] = wanted
        for work in [work for work in self._waiting if work.is_barred]:
            self._lose(work, "engine")

    def abandon(self, kind: Kind, reason: str) -> None:
        running = [work for work in self._wanted() if work.kind is kind]
        self._withdrawn.update(running)
        for work in running + self._of_kind(kind):
            self._lose(work, reason)

    def _of_kind(self, kind: Kind) -> list[Work]:
        return [work for work in self._waiting if work.kind is kind]

    def _wanted(self) -> list[Work]:
        return [work for work in self._batch if work not in self._withdrawn]

    def _end_batch(self) -> tuple[list[Work], list[Work]]:
        batch, wanted = self._batch, self._wanted()
        self._batch, self._withdrawn = [], set()
        return batch, wanted

    def _bound_backlog(self) -> None:
        """The oldest goes first: what was said last matters most."""
        while self.backlog > self._backlog_limit and (finals := self._of_kind(Kind.FINAL)):
            self._lose(finals[0], "overload")

    def _lose(self, work: Work, reason: str) -> None:
        if work in self._waiting:
            self._waiting.remove(work)
        self.dropped_finals += work.kind is Kind.FINAL
        work.finish(work, Lost(reason))


def _tier(work: Work) -> Kind:
    """Work of one tier can share a batch."""
    return max(work.kind, Kind.EARLY)
