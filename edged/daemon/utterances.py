"""One source's audio in; work for the engine, and the events that come of it, out."""

import logging
import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from edged.config import Settings
from edged.daemon.link import EngineLink
from edged.daemon.publisher import Publisher
from edged.daemon.scheduler import Kind, Lost, Strikes, Work
from edged.jobs import SAMPLE_RATE, Job, Samples, Transcript
from edged.protocol import Discard, Gap, Partial, Start
from edged.speech.context import RunningText
from edged.speech.detector import SpeechDetector
from edged.speech.pieces import seconds
from edged.speech.segmenter import Began, Decision, Ended, Paused, Resumed, Span
from edged.speech.stabiliser import Stabiliser
from edged.words import letters_of

_LATENCIES_KEPT = 9

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Ending:
    start: int
    end: int
    origin: int
    """Where the audio of its job begins."""
    spoken_at: float
    """When its last sample of speech was captured."""


@dataclass(eq=False)
class _Utterance:
    id: str
    start: int
    next_partial: int
    """The position at which to ask for one."""
    stabiliser: Stabiliser = field(default_factory=Stabiliser)
    shown: tuple[str, str] = ("", "")
    draft: Transcript | None = None
    partial: Work | None = None
    early: Work | None = None
    """The pass over the present pause's span. Once it has finished, `draft` is its result."""
    early_is_done: bool = False
    paused: bool = False
    strikes: Strikes = field(default_factory=Strikes)
    ending: _Ending | None = None


class Utterances:
    def __init__(
        self,
        source: str,
        settings: Settings,
        engine: EngineLink,
        publisher: Publisher,
        vocabulary: Callable[[], tuple[str, ...]],
    ) -> None:
        self._source = source
        self._settings = settings
        self._languages = settings.languages(source)
        self._vocabulary = vocabulary
        self._usual_language: str | None = None
        self._said = RunningText()
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._zero_at = 0.0
        """When position 0 was captured, going by the latest audio."""
        self._partial_interval = settings.partial_interval_ms * SAMPLE_RATE // 1000
        self._engine = engine
        self._publisher = publisher
        self._origin = publisher.origin(source)
        self._detector = SpeechDetector(settings)
        self._current: _Utterance | None = None
        self.open: list[str] = []
        self.discards = 0
        self.gaps = 0
        self.language: str | None = None
        self.on_latency: Callable[[float], None] = lambda seconds: None

    @property
    def position(self) -> int:
        return self._detector.position

    @property
    def speaking(self) -> bool:
        return self._current is not None

    @property
    def latency_ms(self) -> float | None:
        return round(1000 * statistics.median(self._latencies), 1) if self._latencies else None

    def hear(self, samples: Samples, heard_at: float) -> None:
        self._zero_at = heard_at - (self.position + len(samples)) / SAMPLE_RATE
        self._follow(self._detector.feed(samples))
        utterance = self._current
        if utterance and not utterance.paused and self.position >= utterance.next_partial:
            self._ask_for_partial(utterance)

    def interrupt(self, lost: int = 0) -> None:
        """The audio stops here. An utterance in progress is transcribed as far as it got."""
        self._follow(self._detector.interrupt(lost))

    def announce_gap(self, start: int, end: int, reason: str) -> None:
        self.gaps += 1
        self._publisher.publish(
            Gap(**self._origin, reason=reason, start=seconds(start), end=seconds(end))
        )

    def _follow(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            match decision, self._current:
                case Began(start), _:
                    self._begin(start)
                case Paused(span), _Utterance() as utterance:
                    self._pause(utterance, span)
                case Resumed(), _Utterance() as utterance:
                    self._resume(utterance)
                case Ended(span), _Utterance() as utterance:
                    self._end(utterance, span)

    def _begin(self, start: int) -> None:
        name = self._publisher.new_utterance()
        self._current = _Utterance(name, start, self.position + self._partial_interval)
        self.open.append(name)
        self._publisher.publish(Start(**self._origin, utterance=name, start=seconds(start)))

    def _ask_for_partial(self, utterance: _Utterance) -> None:
        if not self._settings.partials:
            return
        if utterance.partial and self._engine.is_running(utterance.partial):
            return
        self._drop_partial(utterance)
        utterance.next_partial = self.position + self._partial_interval
        segmenter = self._detector.segmenter
        utterance.partial = self._submit(
            utterance, Kind.PARTIAL, segmenter.so_far(), segmenter.voice
        )

    def _pause(self, utterance: _Utterance, span: Span) -> None:
        utterance.paused = True
        if self._settings.early_finals and not utterance.strikes.count:
            self._drop_partial(utterance)
            utterance.early = self._submit(utterance, Kind.EARLY, span.samples, span.voice)

    def _resume(self, utterance: _Utterance) -> None:
        early = utterance.early
        utterance.paused, utterance.early, utterance.early_is_done = False, None, False
        if early and self._settings.partials and self._engine.is_running(early):
            utterance.partial = early
            self._engine.reclassify(early, Kind.PARTIAL)
        elif early:
            self._engine.withdraw(early)

    def _end(self, utterance: _Utterance, span: Span) -> None:
        self._current = None
        self._drop_partial(utterance)
        spoken_at = self._zero_at + span.end / SAMPLE_RATE
        utterance.ending = _Ending(span.start, span.end, span.origin, spoken_at)
        if utterance.early_is_done and utterance.draft:
            self._close(utterance, utterance.ending, utterance.draft)
        elif utterance.early:
            self._engine.reclassify(utterance.early, Kind.FINAL)
        else:
            self._submit(utterance, Kind.FINAL, span.samples, span.voice)

    def _drop_partial(self, utterance: _Utterance) -> None:
        if utterance.partial:
            self._engine.withdraw(utterance.partial)
            utterance.partial = None

    def _submit(self, utterance: _Utterance, kind: Kind, samples: Samples, voice: float) -> Work:
        is_partial = kind is Kind.PARTIAL
        wants_context = self._settings.context and not is_partial
        job = Job(
            samples,
            self._languages,
            utterance.draft,
            partial=is_partial,
            voice=voice,
            usual_language=self._usual_language,
            translate=self._settings.translates(self._source),
            vocabulary=self._vocabulary(),
            word_times=self._settings.word_times and not is_partial,
            context=self._said.before(utterance.start) if wants_context else None,
        )
        work = Work(kind, job, partial(self._finish, utterance), utterance.strikes, self._source)
        self._engine.submit(work)
        return work

    def _finish(self, utterance: _Utterance, work: Work, outcome: Transcript | Lost) -> None:
        if utterance.ending:
            self._close(utterance, utterance.ending, outcome)
        elif isinstance(outcome, Lost):
            utterance.early = None
        else:
            utterance.draft = outcome
            utterance.early_is_done = work is utterance.early
            if self._settings.partials:
                self._show(utterance, outcome)

    def _show(self, utterance: _Utterance, guess: Transcript) -> None:
        text, stable = shown = utterance.stabiliser.update(guess.text)
        if letters_of(text) and shown != utterance.shown:
            utterance.shown = shown
            self._publisher.publish(
                Partial(
                    **self._origin,
                    utterance=utterance.id,
                    text=text,
                    stable=stable,
                    language=guess.language,
                )
            )

    def _close(self, utterance: _Utterance, ending: _Ending, outcome: Transcript | Lost) -> None:
        self.open.remove(utterance.id)
        # The work refers back to the utterance: part them, so that its audio is freed now.
        utterance.early = None
        if isinstance(outcome, Transcript) and letters_of(outcome.text):
            self._publish_final(utterance.id, ending, outcome)
            return
        self.discards += 1
        reason = outcome.reason if isinstance(outcome, Lost) else "no_speech"
        self._publisher.publish(Discard(**self._origin, utterance=utterance.id, reason=reason))
        if isinstance(outcome, Lost):
            _log.warning(
                "%s: %.1f s of speech was not transcribed (%s)",
                self._source,
                seconds(ending.end - ending.start),
                reason,
                extra={"EDGED_SOURCE": self._source},
            )
            self.announce_gap(ending.start, ending.end, reason)

    def _publish_final(self, name: str, ending: _Ending, transcript: Transcript) -> None:
        if transcript.words:
            words = tuple(word.later(ending.origin / SAMPLE_RATE) for word in transcript.words)
            transcript = replace(transcript, words=words)
        start, end = seconds(ending.start), seconds(ending.end)
        self._publisher.final(self._source, name, transcript, start, end)
        self._said.add(transcript, ending.start, ending.end)
        self.language = transcript.language
        if transcript.language_is_sure:
            self._usual_language = transcript.language
        latency = max(0.0, time.monotonic() - ending.spoken_at)
        self._latencies.append(latency)
        self.on_latency(latency)
