"""Keeps an engine worker alive, and feeds it what the scheduler picks."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from edged.config import Settings
from edged.daemon.child import Child, backoff_seconds, start_child
from edged.daemon.scheduler import PIECES, Kind, Lost, Scheduler, Work
from edged.engine.failures import explain_no_translation
from edged.errors import EdgedError
from edged.jobs import (
    SAMPLE_RATE,
    Batch,
    Cancel,
    Done,
    Failed,
    Job,
    Progress,
    Ready,
    Transcript,
)
from edged.protocol import EngineStatus

WORKER_MODULE = "edged.daemon.worker"

# One step of a first build can be a download of gigabytes, or TensorRT's search for kernels.
_BUILD_STEP_SECONDS = 3600
_RELOAD_STEP_SECONDS = 300
_IDLE_SECONDS = 10
_LONGEST_BACKOFF_SECONDS = 30
_STEADY_SECONDS = 300
_PROGRESS_LOG_SECONDS = 5

_log = logging.getLogger(__name__)


class EngineLink:
    def __init__(self, settings: Settings, module: str = WORKER_MODULE) -> None:
        self._settings = settings
        self._module = module
        self._scheduler = Scheduler(
            int(settings.backlog_seconds * SAMPLE_RATE), settings.partial_share
        )
        self._worker: Child | None = None
        self._cancelling = False
        self._failures = 0
        self._logged_at = -float("inf")
        self._alarm: asyncio.TimerHandle | None = None

        self.state = "starting"
        self.detail = "Starting the engine"
        self.ready: Ready | None = None
        """What the latest worker to load its engine said of it."""
        self.loaded = asyncio.Event()
        """Set once the first worker is ready."""
        self.on_change: Callable[[], None] = lambda: None
        self.on_batch: Callable[[Kind, float], None] = lambda kind, seconds: None
        self._batch: list[Work] = []
        self._samples_done = 0
        self._restarts = 0
        self._retries = 0
        self._busy_seconds = 0.0

    @property
    def has_finals(self) -> bool:
        return self._scheduler.backlog > 0

    def status(self) -> EngineStatus:
        ready, scheduler = self.ready, self._scheduler
        return EngineStatus(
            state=self.state,
            detail=self.detail,
            backend=ready.backend if ready else None,
            model=ready.model if ready else None,
            kernels=ready.kernels if ready else None,
            pid=self._worker.pid if self._worker else None,
            batch=ready.batch if ready else 1,
            planned_mib=ready.planned_mib if ready else None,
            backlog_seconds=scheduler.backlog / SAMPLE_RATE,
            waiting_pieces=scheduler.waiting_pieces,
            busy_seconds=round(self._busy_seconds, 3),
            restarts=self._restarts,
            full_window_retries=self._retries,
            dropped_partials=scheduler.dropped_partials,
            dropped_finals=scheduler.dropped_finals,
            refused_pieces=scheduler.refused_pieces,
            can_translate=bool(ready and ready.can_translate),
            can_time_words=bool(ready and ready.can_time_words),
            audio_seconds=round(self._samples_done / SAMPLE_RATE, 3),
        )

    def check_languages(self, codes: Sequence[str]) -> None:
        if self.ready and (unknown := [code for code in codes if code not in self.ready.languages]):
            known = ", ".join(self.ready.languages[:8])
            raise EdgedError(
                f"The model {self.ready.model} has no language {unknown[0]!r}. "
                f"Use auto, or one of its codes, such as {known}."
            )

    def why_unable(self, translate: bool, word_times: bool) -> str | None:
        ready = self.ready
        if ready and translate and not ready.can_translate:
            return explain_no_translation(ready.model, len(ready.languages) > 1)
        if ready and word_times and not ready.can_time_words:
            return (
                f"The {ready.backend} back end cannot time words, since it gives no "
                "cross-attention. Use the cuda back end, or turn word times off."
            )
        return None

    def submit(self, work: Work) -> None:
        self._scheduler.add(work)
        self._dispatch_soon()

    def withdraw(self, work: Work) -> None:
        self._scheduler.withdraw(work)
        self._dispatch_soon()

    def reclassify(self, work: Work, kind: Kind) -> None:
        self._scheduler.reclassify(work, kind)
        self._dispatch_soon()

    def is_running(self, work: Work) -> bool:
        return self._scheduler.is_running(work)

    def abandon(self, kind: Kind, reason: str) -> None:
        self._scheduler.abandon(kind, reason)

    async def transcribe(self, job: Job, kind: Kind = Kind.FILE) -> Transcript | Lost:
        """A client's audio. By default it waits for all live work."""
        self.check_languages(job.languages)
        outcome: asyncio.Future[Transcript | Lost] = asyncio.get_running_loop().create_future()

        def finish(_: Work, result: Transcript | Lost) -> None:
            if not outcome.cancelled():
                outcome.set_result(result)

        work = Work(kind, job, finish)
        self.submit(work)
        try:
            return await outcome
        except asyncio.CancelledError:
            self.withdraw(work)
            raise

    async def run(self) -> None:
        """Until cancelled. Raises `EdgedError` if the first worker cannot start."""
        while True:
            began = time.monotonic()
            async with start_child(self._module) as worker:
                self._worker = worker
                try:
                    failure = await self._serve(worker)
                finally:
                    self._worker = None
            reason = failure or f"The engine worker {worker.fate}."
            if self.ready is None:
                raise EdgedError(failure or f"{reason} Try `edged build`, or a smaller --model.")
            if self.state != "ready":
                for kind in PIECES:
                    self.abandon(kind, "engine")
            self._scheduler.worker_died()
            self._restarts += 1
            has_lasted = self.state == "ready" and time.monotonic() - began > _STEADY_SECONDS
            self._failures = 1 if has_lasted else self._failures + 1
            delay = backoff_seconds(self._failures, _LONGEST_BACKOFF_SECONDS)
            _log.error("%s Replacing it in %.1f s.", reason, delay)
            self._become("restarting", reason)
            await asyncio.sleep(delay)

    async def _serve(self, worker: Child) -> str | None:
        """Until the worker goes. Returns the reason, if it gave one."""
        worker.send(self._settings.engine_request())
        worker.expect(_RELOAD_STEP_SECONDS if self.ready else _BUILD_STEP_SECONDS)
        async for message in worker.messages():
            match message:
                case Progress():
                    self._report(message)
                case Ready():
                    self._welcome(message)
                case Done(transcripts, seconds):
                    self._busy_seconds += seconds
                    if transcripts is not None:
                        self._failures = 0
                        self._retries += sum(transcript.retried for transcript in transcripts)
                        self._samples_done += sum(len(work.job.samples) for work in self._batch)
                        self.on_batch(min(work.kind for work in self._batch), seconds)
                    self._batch = []
                    now = asyncio.get_running_loop().time()
                    self._scheduler.batch_done(transcripts, seconds, now)
                case Failed(reason):
                    return reason
            if self.state == "ready" and not self._scheduler.is_busy:
                worker.expect(None)
                self._dispatch()
        return None

    def _report(self, progress: Progress) -> None:
        is_new = not self.detail.startswith(progress.text)
        share = "" if progress.fraction is None else f" ({progress.fraction:.0%})"
        self._become(self.state, progress.text + share)
        now = asyncio.get_running_loop().time()
        if is_new or now - self._logged_at > _PROGRESS_LOG_SECONDS:
            self._logged_at = now
            _log.info("%s", self.detail)

    def _welcome(self, ready: Ready) -> None:
        if ready.note and self.ready is None:
            _log.info("%s", ready.note)
        self.ready = ready
        for source in (None, *self._settings.sources):
            self.check_languages(self._settings.languages(source))
            if why := self.why_unable(self._settings.translates(source), self._settings.word_times):
                raise EdgedError(why)
        _log.info("Engine ready: %s on %s (%s)", ready.model, ready.backend, ready.kernels)
        self.loaded.set()
        self._become("ready", "")

    def _become(self, state: str, detail: str) -> None:
        self.state, self.detail = state, detail
        self.on_change()

    def _dispatch_soon(self) -> None:
        # Not at once, so that work from one turn of the loop shares a batch.
        asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        if not (self._worker and self.ready and self.state == "ready"):
            return
        loop, scheduler = asyncio.get_running_loop(), self._scheduler
        if self._alarm:
            self._alarm.cancel()
        if batch := scheduler.take_batch(self.ready.batch, loop.time()):
            self._batch, self._cancelling = batch, False
            self._worker.send(Batch(tuple(work.job for work in batch)))
            self._worker.expect(self._settings.engine_timeout_seconds * len(batch), _IDLE_SECONDS)
        elif scheduler.should_cancel and not self._cancelling:
            self._cancelling = True
            self._worker.send(Cancel())
        elif scheduler.partials_resume_at > loop.time():
            self._alarm = loop.call_at(scheduler.partials_resume_at, self._dispatch)
