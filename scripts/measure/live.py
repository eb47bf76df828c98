"""What a source would publish for a recording, without waiting for it to play."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from edged.config import load_settings
from edged.jobs import Job, Transcript
from edged.speech.context import RunningText
from edged.speech.pieces import find_utterances
from edged.speech.segmenter import Span
from edged.whisper.transcriber import Transcriber
from edged.words import letters_of

from .corpus import RATE

ROOM_DB = -70


def in_a_room(samples: np.ndarray) -> np.ndarray:
    """With a second before and after, and a microphone's hiss throughout."""
    padded = np.pad(samples, RATE)
    hiss = np.random.default_rng(0).normal(0, 10 ** (ROOM_DB / 20), len(padded))
    return (padded + hiss).astype(np.float32)


def utterances(samples: np.ndarray) -> list[Span]:
    return list(find_utterances([samples], load_settings()))


def finals(engine: Transcriber, samples: np.ndarray, **options: Any) -> Iterator[Transcript]:
    """`options` are those of a `Job`. Word times are from the first of `samples`."""
    said, wants_context = RunningText(), load_settings().context
    for span in utterances(samples):
        context = said.before(span.start) if wants_context else None
        job = Job(span.samples, voice=span.voice, **{"context": context} | options)
        (heard,) = engine.transcribe([job])
        if letters_of(heard.text):
            said.add(heard, span.start, span.end)
            words = tuple(word.later(span.origin / RATE) for word in heard.words or ())
            yield replace(heard, words=words)


def text_of(engine: Transcriber, samples: np.ndarray, **options: Any) -> str:
    return " ".join(final.text for final in finals(engine, samples, **options))
