"""Decides what the engine does next, and what is given up. No I/O and no clock."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count

from edged.jobs import Job, Transcript

MAX_WAITING_PIECES = 64
"""Of each kind, so that a long file cannot shut out a person."""


class Kind(IntEnum):
    """In order of urgency."""

    FINAL = 0
    EARLY = 1
    """A final pass begun in a pause, which may yet turn out to be mid-sentence."""
    CLIENT = 2
    """A piece of a client's audio that a person is waiting for."""
    PARTIAL = 3
    FILE = 4


PIECES = (Kind.CLIENT, Kind.FILE)
# An early pass is a guess. If it could cancel more, one talker's pauses would starve all others.
_CANCELLED_BY = {
    Kind.CLIENT: (Kind.FINAL,),
    Kind.PARTIAL: (Kind.FINAL, Kind.CLIENT),
    Kind.FILE: (Kind.FINAL, Kind.EARLY, Kind.CLIENT),
}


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
    source: str = ""
    """Empty for a client's audio."""

    @property
    def is_barred(self) -> bool:
        """A second chance is only for a result that someone is owed."""
        return self.strikes.count > (1 if self.kind in (Kind.FINAL, *PIECES) else 0)


class Scheduler:
    def __init__(self, backlog_samples: int, partial_share: float) -> None:
        self._backlog_limit = backlog_samples
        self._rest_per_second = 1 / partial_share - 1
        self._waiting: list[Work] = []
        self._batch: list[Work] = []
        self._withdrawn: set[Work] = set()
        self._turns = count(1)
        self._last_turn: Counter[tuple[Kind, str]] = Counter()
        self.partials_resume_at = 0.0
        self.dropped_partials = 0
        self.dropped_finals = 0
        self.refused_pieces = 0

    @property
    def backlog(self) -> int:
        """Samples of ended utterances that have no transcript yet."""
        return self._backlogs().total()

    @property
    def waiting_pieces(self) -> int:
        return sum(work.kind in PIECES for work in self._waiting)

    @property
    def is_busy(self) -> bool:
        return bool(self._batch)

    @property
    def should_cancel(self) -> bool:
        """Whether the running batch is unwanted, or stands in the way of something more urgent."""
        if not (wanted := self._wanted()):
            return self.is_busy
        urgent = _CANCELLED_BY.get(min(work.kind for work in wanted), ())
        return any(work.kind in urgent for work in self._waiting)

    def is_running(self, work: Work) -> bool:
        return work in self._batch

    def add(self, work: Work) -> None:
        if work.kind in PIECES and len(self._of_kind(work.kind)) >= MAX_WAITING_PIECES:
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
        self.dropped_partials += work.kind not in PIECES

    def take_batch(self, size: int, now: float) -> list[Work]:
        """Starts the next batch, if the engine is free and anything is due."""
        due = [
            work
            for work in self._waiting
            if work.kind is not Kind.PARTIAL or now >= self.partials_resume_at
        ]
        if self.is_busy or not due:
            return []
        due = self._in_turn(due)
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
        if batch[0].kind not in PIECES and all(work.kind is Kind.PARTIAL for work in wanted):
            rest = seconds * self._rest_per_second
            self.partials_resume_at = max(self.partials_resume_at, now) + rest
        if transcripts is None:
            again = [work for work in wanted if work.kind is not Kind.PARTIAL]
            self.dropped_partials += len(wanted) - len(again)
            self._waiting[:0] = again
            return
        for work, transcript in zip(batch, transcripts, strict=True):
            if work in wanted:
                self._last_turn[_tier(work), work.source] = next(self._turns)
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

    def _in_turn(self, due: list[Work]) -> list[Work]:
        """Within a kind, one from each source, beginning with whichever was served longest ago."""
        ahead: Counter[tuple[Kind, str]] = Counter()
        places = {}
        for work in due:
            queue = work.kind, work.source
            places[work] = work.kind, ahead[queue], self._last_turn[_tier(work), work.source]
            ahead[queue] += 1
        return sorted(due, key=places.__getitem__)

    def _backlogs(self) -> Counter[str]:
        samples: Counter[str] = Counter()
        for work in self._batch + self._waiting:
            if work.kind is Kind.FINAL:
                samples[work.source] += len(work.job.samples)
        return samples

    def _wanted(self) -> list[Work]:
        return [work for work in self._batch if work not in self._withdrawn]

    def _end_batch(self) -> tuple[list[Work], list[Work]]:
        batch, wanted = self._batch, self._wanted()
        self._batch, self._withdrawn = [], set()
        return batch, wanted

    def _bound_backlog(self) -> None:
        """The source that holds the most loses its oldest: what was said last matters most."""
        while (backlogs := self._backlogs()).total() > self._backlog_limit:
            [(source, _)] = backlogs.most_common(1)
            if not (finals := [w for w in self._of_kind(Kind.FINAL) if w.source == source]):
                return  # All that it holds is in the running batch, and will soon be gone.
            self._lose(finals[0], "overload")

    def _lose(self, work: Work, reason: str) -> None:
        if work in self._waiting:
            self._waiting.remove(work)
        self.dropped_finals += work.kind is Kind.FINAL
        work.finish(work, Lost(reason))


def _tier(work: Work) -> Kind:
    """Work of one tier can share a batch."""
    return max(work.kind, Kind.EARLY)
