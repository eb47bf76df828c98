"""Keeps one source's capture child alive, and its timestamps right across what is lost."""

import asyncio
import logging
import subprocess
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from edged.audio.messages import (
    CAPTURE_MODULE,
    FRAME,
    Audio,
    CaptureRequest,
    Finished,
    Opened,
    Pace,
    Unavailable,
)
from edged.config import Settings, names_a_file
from edged.daemon.child import Child, backoff_seconds, start_child
from edged.daemon.gate import Gate
from edged.daemon.link import EngineLink
from edged.daemon.publisher import Publisher
from edged.daemon.utterances import Utterances
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE, Samples
from edged.protocol import SourceStatus
from edged.speech.pieces import seconds
from edged.speech.segmenter import SILENCE_DB, level_db

# Waking is most of the cost of listening, so in silence audio comes three frames at a time.
_IDLE_PACE = Pace(3)
_SPEECH_PACE = Pace(1)
_START_SECONDS = 10
_AUDIO_SECONDS = 1.5
_LONGEST_BACKOFF_SECONDS = 1
_SILENT_AFTER = 3 * SAMPLE_RATE
# A shorter loss is filled with zeros, which keeps the sentence in one piece.
_LONGEST_FILLED = SAMPLE_RATE // 4
# 224 ms, so that a meter read five times a second misses nothing.
_METERED_FRAMES = 7

_log = logging.getLogger(__name__)


class Source:
    def __init__(
        self,
        name: str,
        settings: Settings,
        engine: EngineLink,
        publisher: Publisher,
        vocabulary: Callable[[], tuple[str, ...]],
        module: str = CAPTURE_MODULE,
    ) -> None:
        self.name = name
        self.utterances = Utterances(name, settings, engine, publisher, vocabulary)
        self.state = "starting"
        self.on_change: Callable[[], None] = lambda: None
        self._settings = settings.sources[name]
        self._is_file = names_a_file(self._settings.input)
        self._may_wait = settings.wait_for_microphone and not self._is_file
        self._engine = engine
        self._module = module

        self._child: Child | None = None
        self._stopping = False
        self._failures = 0
        self._detail = ""
        self._device: str | None = None
        self._latest: Audio | None = None
        self._gate = Gate()
        self._metered: deque[Samples] = deque(maxlen=_METERED_FRAMES)
        self._zeros = 0
        self._loss: str | None = None
        """Why the audio stopped, until it resumes."""
        self._logged: set[tuple[str, str]] = set()

    @property
    def is_deaf(self) -> bool:
        return self._gate.is_closed

    def set_deaf(self, is_deaf: bool) -> None:
        """Going deaf ends the utterance. The clock runs on."""
        if is_deaf == self.is_deaf:
            return
        if is_deaf:
            self._gate.close()
            self._metered.clear()
            self.utterances.interrupt()
        else:
            self._gate.open(time.monotonic())
        self.on_change()

    def status(self, seq: int, mute_fault: str) -> SourceStatus:
        is_listening = self.state == "listening"
        peak = max(map(level_db, self._metered), default=SILENCE_DB)
        return SourceStatus(
            name=self.name,
            state=self.state,
            detail=f"{self._detail} {mute_fault}".strip(),
            input=self._settings.input,
            device=self._device,
            pid=self._child.pid if self._child else None,
            silent=is_listening and self._zeros >= _SILENT_AFTER,
            speaking=self.utterances.speaking,
            level_db=round(peak, 1) if is_listening else SILENCE_DB,
            seconds=seconds(self.utterances.position),
            seq=seq,
            discards=self.utterances.discards,
            gaps=self.utterances.gaps,
            muted=self.is_deaf,
            push_to_talk=self._settings.push_to_talk,
            language=self.utterances.language,
            latency_ms=self.utterances.latency_ms,
        )

    def stop(self) -> None:
        """`run` returns once what was already captured has been heard."""
        self._stopping = True
        if self._child:
            self._child.kill()

    async def run(self) -> None:
        """Until a file ends, or `stop`. Raises `EdgedError` for an input that can never work."""
        while not self._stopping:
            async with start_child(self._module, subprocess.DEVNULL) as child:
                self._child = child
                try:
                    is_over = await self._listen(child)
                finally:
                    self._child = None
                    self.utterances.interrupt()
            if is_over or self._stopping:
                return
            if child.hung:
                self._lose(Unavailable("hung", "The device has stopped answering. Re-plug it."))
            elif self.state != "failed":
                self._lose(Unavailable("failed", f"The capture process {child.fate}."))
            self._failures += 1
            await asyncio.sleep(backoff_seconds(self._failures, _LONGEST_BACKOFF_SECONDS))

    async def _listen(self, child: Child) -> bool:
        """Until the child goes. Returns whether there is nothing more to capture."""
        if self._stopping:
            return True
        child.send(CaptureRequest(self._settings, self.utterances.position))
        child.expect(_START_SECONDS)
        pace = None
        async for message in child.messages():
            match message:
                case Audio():
                    child.expect(_AUDIO_SECONDS)
                    # Words heard during a long build would be acted on minutes late.
                    if self._engine.loaded.is_set():
                        self._hear(message)
                    wanted = _SPEECH_PACE if self.utterances.speaking else _IDLE_PACE
                    if wanted != pace:
                        child.send(pace := wanted)
                case Opened(device):
                    self._device = device
                    if self._is_file:
                        child.expect(None)
                        await self._engine.loaded.wait()
                        child.send(pace := _IDLE_PACE)
                        child.expect(_START_SECONDS)
                case Unavailable():
                    child.expect(_START_SECONDS)
                    if self._device is None and not self._may_wait:
                        raise EdgedError(message.detail)
                    self._lose(message)
                    if self._is_file:
                        return True
                case Finished():
                    self._become("ended", "")
                    return True
        return False

    def _hear(self, audio: Audio) -> None:
        if self._latest and not self._is_file and (self._loss or audio.overflowed):
            elapsed = round((audio.heard_at - self._latest.heard_at) * SAMPLE_RATE)
            lost = max(0, elapsed - len(audio.samples))
            self._step_over(lost, self._loss or "overflow", self._latest.heard_at)
        self._latest, self._loss = audio, None
        self._zeros = 0 if audio.samples.any() else self._zeros + len(audio.samples)
        if self.state != "listening":
            self._failures = 0
            self._logged.clear()
            self._become("listening", "")
        if withheld := self._gate.withheld(audio):
            self.utterances.interrupt(withheld)
        if len(samples := audio.samples[withheld:]):
            self._metered.extend(samples[at : at + FRAME] for at in range(0, len(samples), FRAME))
            self.utterances.hear(samples, audio.heard_at)

    def _step_over(self, lost: int, reason: str, lost_at: float) -> None:
        start = self.utterances.position
        self.utterances.announce_gap(start, start + lost, reason)
        if lost <= _LONGEST_FILLED:
            self.utterances.hear(np.zeros(lost, np.float32), lost_at + lost / SAMPLE_RATE)
        else:
            self.utterances.interrupt(lost)

    def _lose(self, fault: Unavailable) -> None:
        self._loss = self._loss or fault.fault
        self.utterances.interrupt()
        self._become(fault.fault, fault.detail)

    def _become(self, state: str, detail: str) -> None:
        self.state, self._detail = state, detail
        # An outage can last months, and alternate between two faults.
        if (state, detail) not in self._logged:
            self._logged.add((state, detail))
            _log.log(
                logging.WARNING if detail else logging.INFO,
                "%s is %s: %s",
                self.name,
                state,
                detail or self._device,
                extra={"EDGED_SOURCE": self.name, "EDGED_STATE": state},
            )
        self.on_change()
