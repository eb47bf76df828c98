"""Samples in, text out, on any back end."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from edged.jobs import MAX_JOB_SAMPLES, Job, Transcript
from edged.whisper.backend import Aligner, Backend
from edged.whisper.context import in_context
from edged.whisper.decoding import GreedyDecoder
from edged.whisper.dimensions import AUDIO_POSITIONS, POSITION_SAMPLES
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.lexicon import Lexicon
from edged.whisper.phantoms import is_phantom
from edged.whisper.reader import Reader
from edged.whisper.rivals import likeliest_reading, may_have_rivals
from edged.whisper.terms import favour_terms
from edged.whisper.timing import time_words

_UNSURE_CONFIDENCE = 0.4
_UNSURE_LANGUAGE = 0.6
_SURE_LANGUAGE = 0.8
_TIED_LANGUAGES = 0.7  # The ratio of their probabilities.


class Transcriber:
    def __init__(
        self,
        backend: Backend,
        lexicon: Lexicon,
        poll: Callable[[], None],
        full_window: bool = False,
    ) -> None:
        """`poll` is called between steps, and may raise to abandon the work."""
        self.backend = backend
        self.lexicon = lexicon
        self.can_time_words = isinstance(backend, Aligner)
        self._full_window = full_window
        self._decoder = GreedyDecoder(backend, lexicon, poll)
        self._reader = Reader(backend, poll)

    @torch.inference_mode()
    def transcribe(self, jobs: Sequence[Job]) -> tuple[Transcript, ...]:
        if not 0 < len(jobs) <= self.backend.slots:
            raise ValueError(f"{len(jobs)} jobs for an engine with {self.backend.slots} slots")
        if any(len(job.samples) > MAX_JOB_SAMPLES for job in jobs):
            raise ValueError("a job is longer than Whisper's window")
        # The batch shrinks as its last slots finish, so they get the shortest audio.
        order = sorted(range(len(jobs)), key=lambda index: -len(jobs[index].samples))
        transcripts = self._transcribe([jobs[index] for index in order])
        return tuple(transcripts[order.index(index)] for index in range(len(jobs)))

    def _transcribe(self, jobs: Sequence[Job]) -> tuple[Transcript, ...]:
        live = [0] * len(jobs)
        for slot in reversed(range(len(jobs))):
            live[slot] = self.backend.encode(jobs[slot].samples, slot, self._full_window)
        hypotheses = self._decoder.decode(jobs)
        return tuple(map(self._conclude, range(len(jobs)), jobs, hypotheses, live))

    def _conclude(self, slot: int, job: Job, hypothesis: Hypothesis, live: int) -> Transcript:
        """Uses slot 0, so the earlier slots must have been concluded."""
        transcript = self._transcript_of(hypothesis)
        unsure = (
            hypothesis.ran_away
            or hypothesis.confidence < _UNSURE_CONFIDENCE
            or hypothesis.language_probability < _UNSURE_LANGUAGE
        )
        if is_phantom(hypothesis, job.voice):
            return replace(transcript, text="", language_is_sure=False)
        is_doubtful = not job.partial and (unsure or may_have_rivals(hypothesis))
        if not (is_doubtful or job.context or job.vocabulary or job.word_times):
            return transcript
        self.backend.recall(slot)
        if not is_doubtful:
            return self._refine(job, hypothesis, transcript)
        if retried := unsure and live < AUDIO_POSITIONS:
            self.backend.encode(job.samples, 0, full_window=True)
            (hypothesis,) = self._decoder.decode([replace(job, draft=transcript)])
        hypothesis = self._settle_doubts(job, hypothesis)
        transcript = replace(self._transcript_of(hypothesis), retried=retried)
        return self._refine(job, hypothesis, transcript)

    def _settle_doubts(self, job: Job, hypothesis: Hypothesis) -> Hypothesis:
        """The language first, since the words depend on it."""
        if hypothesis.language_probability < _UNSURE_LANGUAGE:
            hypothesis = self._in_likelier_language(job, hypothesis)
        if may_have_rivals(hypothesis):
            hypothesis = likeliest_reading(hypothesis, self.lexicon, self._reader, self._decoder)
        return hypothesis

    def _in_likelier_language(self, job: Job, first: Hypothesis) -> Hypothesis:
        """Rounding would decide between two languages that are nearly tied, so the words do."""
        chosen = self.lexicon.language_of(first.tokens)
        others = tuple(code for code in job.languages or self.lexicon.languages if code != chosen)
        (second,) = self._decoder.decode([replace(job, languages=others, draft=None)])
        second.language_probability *= 1 - first.language_probability
        if second.language_probability < _TIED_LANGUAGES * first.language_probability:
            return first
        return max(first, second, key=lambda each: (not each.ran_away, each.log_likelihood))

    def _refine(self, job: Job, hypothesis: Hypothesis, transcript: Transcript) -> Transcript:
        reader = self._reader
        reader.begin(hypothesis.tokens[: hypothesis.prompt_length])
        if job.context:
            hypothesis = in_context(hypothesis, job.context, self.lexicon, self._decoder)
        tokens, words = hypothesis.text_tokens, None
        if job.vocabulary:
            tokens = favour_terms(tokens, job.vocabulary, self.lexicon, reader)
        if job.word_times:
            if tokens == hypothesis.text_tokens:
                log_probabilities = hypothesis.log_probabilities[: len(tokens)]
            else:
                log_probabilities = reader.log_probabilities(tokens)
            positions = max(1, -(-len(job.samples) // POSITION_SAMPLES))
            scores = reader.attention([*tokens, self.lexicon.end], positions)
            words = time_words(self.lexicon, tokens, log_probabilities, scores, job.samples)
        return replace(transcript, text=self.lexicon.text_of(tokens), words=words)

    def _transcript_of(self, hypothesis: Hypothesis) -> Transcript:
        return Transcript(
            self.lexicon.text_of(hypothesis.text_tokens),
            self.lexicon.language_of(hypothesis.tokens),
            hypothesis.confidence,
            tuple(hypothesis.text_tokens),
            language_is_sure=hypothesis.language_probability >= _SURE_LANGUAGE,
        )
