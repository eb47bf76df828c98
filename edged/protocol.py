"""Everything that crosses a ZeroMQ socket. docs/protocol.md is the reference."""

from datetime import datetime, timezone
from typing import Annotated, Literal, TypedDict

import msgspec
from msgspec import Meta, Struct

VERSION = 1

Door = Literal["events", "query", "control"]
DOORS: tuple[Door, ...] = ("events", "query", "control")
"""The sockets' names in the runtime folder, in the order of their TCP ports."""

MAX_REQUEST_BYTES = 4096
MAX_REQUESTS_PER_SECOND = 200
MAX_REPLAYED_FINALS = 200
MAX_TERMS = 1000
MAX_TERM_CHARACTERS = 100
MAX_VOCABULARY_BYTES = 2**21
"""In place of `MAX_REQUEST_BYTES`: a full list fits even with every character escaped."""
HOLD_SECONDS = 2
MAX_HOLDERS = 64

State = Literal["starting", "ready", "degraded"]


class Message(Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    v: int = VERSION

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Origin(TypedDict):
    """The fields that say whose event it is."""

    host: str
    run: str
    source: str


class _Event(Message, frozen=True, kw_only=True):
    host: str
    run: str
    source: str
    time: datetime = msgspec.field(default_factory=lambda: datetime.now(timezone.utc))

    @property
    def topic(self) -> bytes:
        return f"{self.type}/{self.source}/".encode()


class Start(_Event, frozen=True, kw_only=True):
    utterance: str
    start: float


class Partial(_Event, frozen=True, kw_only=True):
    utterance: str
    text: str
    stable: str
    language: str


class Word(Struct, frozen=True):
    text: str
    """With its punctuation and the space before it, so that the words join to the whole text."""
    start: float
    end: float
    confidence: float

    def later(self, seconds: float) -> "Word":
        start, end = round(self.start + seconds, 3), round(self.end + seconds, 3)
        return Word(self.text, start, end, self.confidence)


class Final(_Event, frozen=True, kw_only=True):
    utterance: str
    text: str
    language: str
    confidence: float
    start: float
    end: float
    epoch: str
    seq: int
    words: tuple[Word, ...] | None = None


class Discard(_Event, frozen=True, kw_only=True):
    utterance: str
    reason: str


class Gap(_Event, frozen=True, kw_only=True):
    """Lost audio has `start` and `end`; lost finals have `epoch` and a range of `seq`."""

    reason: str
    start: float | None = None
    end: float | None = None
    epoch: str | None = None
    first_seq: int | None = None
    last_seq: int | None = None


class Pulse(Struct, frozen=True):
    """One source in a heartbeat."""

    state: str
    seq: int
    open: tuple[str, ...] = ()
    """The utterances that have had a `start` and not yet a `final` or `discard`."""
    muted: bool = False


class Heartbeat(_Event, frozen=True, kw_only=True):
    state: str
    epoch: str
    sources: dict[str, Pulse]


Event = Start | Partial | Final | Discard | Gap | Heartbeat

_Seq = Annotated[int, Meta(ge=0, le=2**53)]


class GetStatus(Message, frozen=True, tag="status"):
    pass


class Replay(Message, frozen=True, kw_only=True):
    source: str
    epoch: str | None = None
    after: _Seq = 0
    through: _Seq | None = None
    within_seconds: Annotated[float, Meta(ge=0)] | None = None


class Transcribe(Message, frozen=True, kw_only=True):
    """Followed by a frame of audio: 16 kHz mono little-endian float32, at most 30 s."""

    languages: tuple[str, ...] | None = None
    """Empty allows all; None takes the daemon's setting."""
    translate: bool | None = None
    word_times: bool | None = None
    live: bool = False
    """A person is waiting for it, so it goes ahead of partials and files."""


class GetVocabulary(Message, frozen=True, tag="vocabulary"):
    pass


class _Change(Message, frozen=True, forbid_unknown_fields=True):
    """Strict, since a misspelt `source` would otherwise mean every microphone."""


class SetVocabulary(_Change, frozen=True, kw_only=True, tag="set_vocabulary"):
    terms: tuple[str, ...] | None = None
    """None starts from the present list."""
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()


class Mute(_Change, frozen=True, kw_only=True):
    source: str | None = None


class Unmute(_Change, frozen=True, kw_only=True):
    source: str | None = None


class Hold(_Change, frozen=True, kw_only=True):
    """Presses the push-to-talk button for the next `HOLD_SECONDS`."""

    source: str | None = None
    holder: str


class Release(_Change, frozen=True, kw_only=True):
    holder: str


Query = GetStatus | Replay | GetVocabulary
"""All that the query socket answers."""
Request = Query | Transcribe | SetVocabulary | Mute | Unmute | Hold | Release


class EngineStatus(Struct, frozen=True, kw_only=True):
    state: str
    detail: str
    backend: str | None
    model: str | None
    kernels: str | None
    pid: int | None
    batch: int
    planned_mib: int | None
    backlog_seconds: float
    waiting_pieces: int
    busy_seconds: float
    restarts: int
    full_window_retries: int
    dropped_partials: int
    dropped_finals: int
    refused_pieces: int
    can_translate: bool = False
    can_time_words: bool = False
    audio_seconds: float = 0
    """In all finished passes, partials included."""


class SourceStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: str
    detail: str
    input: str
    device: str | None
    pid: int | None
    silent: bool
    speaking: bool
    level_db: float
    seconds: float
    seq: int
    discards: int
    gaps: int
    muted: bool = False
    """Not heard now: muted or `push_to_talk`, with nobody holding the button."""
    push_to_talk: bool = False
    language: str | None = None
    """Of its latest final."""
    latency_ms: float | None = None
    """From the end of the speech to its final: the median of the last few."""


class HistoryStatus(Struct, frozen=True, kw_only=True):
    state: str
    detail: str
    epoch: str


class BoardStatus(Struct, frozen=True, kw_only=True):
    """Figures come only in the state "ok", and only from the sensors that the board has."""

    state: str
    detail: str = ""
    power_mode: str | None = None
    gpu_percent: float | None = None
    memory_used_mib: int | None = None
    memory_total_mib: int | None = None
    celsius: float | None = None
    """The hottest sensor's."""
    watts: float | None = None


class Status(Message, frozen=True, kw_only=True):
    state: State
    host: str
    run: str
    pid: int
    uptime_seconds: float
    engine: EngineStatus
    sources: list[SourceStatus]
    history: HistoryStatus
    board: BoardStatus
    refused_requests: int
    memory_mib: int | None = None
    """Resident in all of the daemon's processes."""


class Replayed(Message, frozen=True, kw_only=True):
    events: list[Final | Gap]
    through: int
    """Where this page ends: the `after` of the next request."""


class Transcribed(Message, frozen=True, kw_only=True):
    text: str
    language: str
    confidence: float
    words: tuple[Word, ...] | None = None


class Vocabulary(Message, frozen=True, kw_only=True):
    terms: tuple[str, ...]
    warning: str = ""


class Muted(Message, frozen=True, kw_only=True):
    sources: tuple[str, ...]
    """All that are muted now."""
    warning: str = ""
    """Why the change, which has taken effect, may not outlast a restart."""


class Held(Message, frozen=True, kw_only=True):
    sources: tuple[str, ...]
    """Those that this holder now holds."""


class Error(Message, frozen=True, kw_only=True):
    code: str
    message: str


Reply = Status | Replayed | Transcribed | Vocabulary | Muted | Held | Error

encode = msgspec.json.encode
