"""What is asked of an engine and what it answers. Importable without torch.

The engine worker receives one `EngineRequest`, sends any number of `Progress`, then `Ready` or
`Failed`. After `Ready` it answers each `Batch` with one `Done`, or with `Failed` and exits.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edged.protocol import Word

SAMPLE_RATE = 16000
MAX_JOB_SAMPLES = 30 * SAMPLE_RATE
CERTAIN_VOICE = 0.9995
"""Where the speech detector has reached this, no words are taken for a phantom."""

Samples = NDArray[np.float32]
"""Mono audio at `SAMPLE_RATE`, between -1 and 1."""


@dataclass(frozen=True)
class EngineRequest:
    state_dir: Path
    """Absolute."""
    model: str | None = None
    """A short name, a hub id or an absolute folder. None takes the default for this machine."""
    backend: str = "auto"
    memory_mib: int | None = None
    """The budget for all of edged. None takes what is available, less `reserve_mib`."""
    reserve_mib: int = 512
    full_window: bool = False
    """Encode all 30 s every time, without cached padding."""
    translate: bool = False
    """A model that cannot is refused before it is downloaded."""


@dataclass(frozen=True)
class Transcript:
    text: str
    """Empty if the audio held no speech."""
    language: str
    confidence: float
    """The geometric mean of the tokens' probabilities."""
    tokens: tuple[int, ...]
    """Before the context and the vocabulary had their say."""
    retried: bool = False
    """Cached padding looked unsure, so this comes from the full window."""
    words: tuple[Word, ...] | None = None
    """If the job asked for them. Times are from the job's first sample."""
    language_is_sure: bool = False
    """Sure enough to become the `usual_language` of the speaker's next jobs."""


@dataclass(frozen=True)
class Context:
    """What a speaker has just said."""

    text: str
    language: str


@dataclass(frozen=True)
class Job:
    samples: Samples
    """At most `MAX_JOB_SAMPLES`."""
    languages: tuple[str, ...] = ()
    """The codes to choose from; empty allows all."""
    draft: Transcript | None = None
    """An earlier transcript of the same utterance. It changes the time taken, not the result."""
    partial: bool = False
    """A partial will be replaced soon, so it is never worth a full-window retry."""
    voice: float = 1
    """The speech detector's highest probability. The lower, the surer the words must be."""
    usual_language: str | None = None
    """Chosen unless the audio clearly says otherwise, which one word rarely does."""
    translate: bool = False
    """Into English. Only for an engine that `can_translate`."""
    vocabulary: tuple[str, ...] = ()
    """Names and terms to favour."""
    word_times: bool = False
    """Only for an engine that `can_time_words`."""
    context: Context | None = None
    """It can settle a doubt about a word, but not about the language or whether there is speech."""


@dataclass(frozen=True)
class Progress:
    text: str
    fraction: float | None = None


@dataclass(frozen=True)
class Ready:
    backend: str
    model: str
    languages: tuple[str, ...]
    batch: int
    """The most jobs that one `Batch` may hold."""
    kernels: str
    """What does the arithmetic, such as "triton", or "pytorch" where Triton failed its check."""
    planned_mib: int
    note: str = ""
    """What the user should hear at start-up, such as why this model was chosen."""
    can_translate: bool = False
    can_time_words: bool = False


@dataclass(frozen=True)
class Batch:
    jobs: tuple[Job, ...]


@dataclass(frozen=True)
class Cancel:
    """Abandon the running batch. Ignored if that has already been answered."""


@dataclass(frozen=True)
class Done:
    transcripts: tuple[Transcript, ...] | None
    """One for each job, or None if the batch was cancelled."""
    seconds: float


@dataclass(frozen=True)
class Failed:
    reason: str
    """One line with the cause and the remedy."""
