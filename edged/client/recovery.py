"""Mends one daemon's lossy stream: each final once and in order, or a gap. No I/O or clock."""

from dataclasses import dataclass, field

from edged.protocol import Discard, Event, Final, Gap, Heartbeat, Origin, Replay, Replayed, Start

# Past this, a final that waits behind a hole is let go, and fetched again in its turn.
_MAX_HELD = 1000


@dataclass
class _Stream:
    """One source's finals within one epoch."""

    joined_at: int
    """Finals up to here came before we first heard; only those that are recent enough are owed."""
    delivered: int = 0
    latest: int = 0
    held: dict[int, Final] = field(default_factory=dict)

    @property
    def is_behind(self) -> bool:
        return self.delivered < self.latest

    @property
    def hole_end(self) -> int:
        if self.delivered < self.joined_at:
            return self.joined_at
        return min(self.held, default=self.latest + 1) - 1


class Recovery:
    def __init__(self) -> None:
        self._host = self._run = self._epoch = ""
        self._knows_all_sources = False
        self._streams: dict[str, _Stream] = {}
        self._open: dict[str, Start] = {}

    def accept(self, event: Event) -> list[Event]:
        """What the app should now see, given the next event from the subscription."""
        if isinstance(event, Final):
            events = self._follow_daemon(event)
            stream = self._stream(event.source, before=event.seq - 1)
            stream.latest = max(stream.latest, event.seq)
            is_next = event.seq == stream.delivered + 1
            if is_next or (event.seq > stream.delivered and len(stream.held) < _MAX_HELD):
                stream.held[event.seq] = event
            return self._noted(events + _release(stream))
        if isinstance(event, Heartbeat):
            events = self._noted(self._follow_daemon(event))
            for source, pulse in event.sources.items():
                stream = self._stream(source, before=pulse.seq)
                stream.latest = max(stream.latest, pulse.seq)
            self._knows_all_sources = True
            return events + self._noted([*self._missed_endings(event), event])
        return self._noted([event])

    def wanted(self, age_seconds: float) -> Replay | None:
        """The request that would fill a hole. Finals older than `age_seconds` were never owed."""
        for source, stream in self._streams.items():
            if stream.is_behind:
                return Replay(
                    source=source,
                    epoch=self._epoch,
                    after=stream.delivered,
                    # Never ahead of the subscription, or a final could come before its start.
                    through=stream.hole_end,
                    within_seconds=age_seconds if stream.delivered < stream.joined_at else None,
                )
        return None

    def fill(self, request: Replay, reply: Replayed) -> list[Event]:
        if not (stream := self._awaiting(request)):
            return []
        stream.delivered = max(stream.delivered, reply.through)
        return self._noted([*reply.events, *_release(stream)])

    def give_up(self, request: Replay) -> list[Event]:
        stream = self._awaiting(request)
        return self._noted(self._skip_hole(request.source, stream, "unreachable")) if stream else []

    def _awaiting(self, request: Replay) -> _Stream | None:
        stream = self._streams.get(request.source)
        is_current = request.epoch == self._epoch and stream and stream.delivered == request.after
        return stream if is_current else None

    def _stream(self, source: str, before: int) -> _Stream:
        joined_at = 0 if self._knows_all_sources else before
        return self._streams.setdefault(source, _Stream(joined_at))

    def _origin(self, source: str) -> Origin:
        return Origin(host=self._host, run=self._run, source=source)

    def _follow_daemon(self, event: Final | Heartbeat) -> list[Event]:
        events: list[Event] = []
        sources = list(self._streams)
        reason = "restart" if event.run != self._run else None
        if self._epoch and event.epoch != self._epoch:
            reason = "history_reset"
            for source, stream in self._streams.items():
                while stream.is_behind:
                    events += self._skip_hole(source, stream, "history")
            self._streams.clear()
            self._knows_all_sources = True
        self._host, self._run, self._epoch = event.host, event.run, event.epoch
        if reason:
            events += [Gap(**self._origin(source), reason=reason) for source in sources]
        return events

    def _skip_hole(self, source: str, stream: _Stream, reason: str) -> list[Event]:
        first, stream.delivered = stream.delivered + 1, stream.hole_end
        gap = Gap(
            **self._origin(source),
            reason=reason,
            epoch=self._epoch,
            first_seq=first,
            last_seq=stream.delivered,
        )
        return [gap, *_release(stream)]

    def _missed_endings(self, heartbeat: Heartbeat) -> list[Discard]:
        """Closes each utterance that the daemon has done with, and that no final is coming for."""
        still_open = {name for pulse in heartbeat.sources.values() for name in pulse.open}
        behind = {source for source, stream in self._streams.items() if stream.is_behind}
        return [
            Discard(**self._origin(start.source), utterance=name, reason="missed")
            for name, start in self._open.items()
            if name not in still_open and start.source not in behind
        ]

    def _noted(self, events: list[Event]) -> list[Event]:
        for event in events:
            if isinstance(event, Start):
                self._open[event.utterance] = event
            elif isinstance(event, Final | Discard):
                self._open.pop(event.utterance, None)
        return events


def _release(stream: _Stream) -> list[Event]:
    released: list[Event] = []
    while final := stream.held.pop(stream.delivered + 1, None):
        stream.delivered += 1
        released.append(final)
    return released
