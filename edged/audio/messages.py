"""What passes between the supervisor and a capture child. Importable without PortAudio.

The child receives one `CaptureRequest`. It sends `Unavailable` until it can send `Opened`, then
`Audio`, at the latest `Pace` that it was given. A file waits for its first `Pace`, and ends with
`Finished`.
"""

from dataclasses import dataclass
from typing import Literal

from edged.config import SourceSettings
from edged.errors import EdgedError
from edged.jobs import Samples

CAPTURE_MODULE = "edged.audio.capture"

FRAME = 512
"""Samples in one step of the speech detector: 32 ms."""

Fault = Literal["absent", "busy", "forbidden", "unplugged", "hung", "failed"]


class InputError(EdgedError):
    def __init__(self, fault: Fault, detail: str) -> None:
        super().__init__(detail)
        self.fault = fault


@dataclass(frozen=True)
class CaptureRequest:
    source: SourceSettings
    played: int = 0
    """Samples of a file that an earlier child has already delivered."""


@dataclass(frozen=True)
class Opened:
    device: str


@dataclass(frozen=True)
class Unavailable:
    fault: Fault
    detail: str


@dataclass(frozen=True)
class Pace:
    frames: int
    """In each `Audio`."""


@dataclass(frozen=True)
class Audio:
    samples: Samples
    heard_at: float
    """When the last sample was captured, by `time.monotonic`, which all processes share."""
    overflowed: bool = False
    """The device dropped samples before these."""


@dataclass(frozen=True)
class Finished:
    pass
