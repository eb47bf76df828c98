"""Samples in, text out, on any back end."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from edged.backends.interface import Backend
from edged.jobs import MAX_JOB_SAMPLES, Job, Transcript
from edged.whisper.decoding import GreedyDecoder
from edged.whisper.dimensions import AUDIO_POSITIONS
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.vocabulary import Vocabulary

_UNSURE_CONFIDENCE = 0.4
_UNSURE_LANGUAGE = 0.5


class Transcriber:
    def __init__(
        self,
        backend: Backend,
        vocabulary: Vocabulary,
        poll: Callable[[], None],
        full_window: bool = False,
    ) -> None:
        """`poll` is called between steps, and may raise to abandon the work."""
        self.backend = backend
        self.vocabulary = vocabulary
        self._full_window = full_window
        self._decoder = GreedyDecoder(backend, vocabulary, poll)

    @torch.inference_mode()
    def transcribe(self, jobs: Sequence[Job]) -> tuple[Transcript, ...]:
        if not 0 < len(jobs) <= self.backend.slots:
            raise ValueError(f"{len(jobs)} jobs for an engine with {self.backend.slots} slots")
        if any(len(job.samples) > MAX_JOB_SAMPLES for job in jobs):
            raise ValueError("a job is longer than Whisper's window")
        live = [0] * len(jobs)
        for slot in reversed(range(len(jobs))):
            live[slot] = self.backend.encode(jobs[slot].samples, slot, self._full_window)
        hypotheses = self._decoder.decode(jobs)
        return tuple(map(self._conclude, jobs, hypotheses, live))

    def _conclude(self, job: Job, hypothesis: Hypothesis, live: int) -> Transcript:
        transcript = self._transcript_of(hypothesis)
        unsure = (
            hypothesis.ran_away
            or hypothesis.confidence < _UNSURE_CONFIDENCE
            or hypothesis.language_probability < _UNSURE_LANGUAGE
        )
        if job.partial or live == AUDIO_POSITIONS or not unsure:
            return transcript
        self.backend.encode(job.samples, slot=0, full_window=True)
        (hypothesis,) = self._decoder.decode([replace(job, draft=transcript)])
        return replace(self._transcript_of(hypothesis), retried=True)

    def _transcript_of(self, hypothesis: Hypothesis) -> Transcript:
        return Transcript(
            self.vocabulary.text_of(hypothesis.text_tokens),
            self.vocabulary.language_of(hypothesis.tokens),
            hypothesis.confidence,
            tuple(hypothesis.text_tokens),
        )
