"""Answers the query and control sockets."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
import zmq
import zmq.asyncio

from edged.config import Settings
from edged.daemon.history import History
from edged.daemon.link import EngineLink
from edged.daemon.muting import Muting
from edged.daemon.publisher import Publisher
from edged.daemon.scheduler import Kind, Lost
from edged.daemon.vocabulary import LiveVocabulary
from edged.errors import EdgedError, first_line
from edged.jobs import CERTAIN_VOICE, MAX_JOB_SAMPLES, Job, Samples
from edged.protocol import (
    MAX_REQUEST_BYTES,
    MAX_REQUESTS_PER_SECOND,
    MAX_TERMS,
    MAX_VOCABULARY_BYTES,
    VERSION,
    Door,
    Error,
    Gap,
    GetStatus,
    GetVocabulary,
    Hold,
    Mute,
    Query,
    Release,
    Replay,
    Replayed,
    Reply,
    Request,
    SetVocabulary,
    Status,
    Transcribe,
    Transcribed,
    Unmute,
    encode,
)
from edged.speech.detector import SpeechDetector

_DECODER: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)
_SAMPLE = np.dtype("<f4")
_NO_AUDIO: Samples = np.empty(0, np.float32)
_TOO_LARGE = Error(
    code="too_large",
    message=f"A request is at most {MAX_REQUEST_BYTES} bytes, or a list of {MAX_TERMS} terms.",
)


def parse(body: Sequence[bytes], door: Door) -> tuple[Request, Samples] | Error:
    """Whatever the frames hold, this returns."""
    if len(body[0]) > (MAX_VOCABULARY_BYTES if door == "control" else MAX_REQUEST_BYTES):
        return _TOO_LARGE
    try:
        request = _DECODER.decode(body[0])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Error(code="malformed", message=f"{first_line(error)}. See docs/protocol.md.")
    if request.v != VERSION:
        return Error(code="version", message=f"This daemon speaks version {VERSION}.")
    if len(body[0]) > MAX_REQUEST_BYTES and not isinstance(request, SetVocabulary):
        return _TOO_LARGE
    if door != "control" and not isinstance(request, Query):
        return Error(code="forbidden", message="This socket is read-only. Use the control socket.")
    if not isinstance(request, Transcribe):
        if len(body) > 1:
            return Error(code="malformed", message="This request has one frame.")
        return request, _NO_AUDIO
    if len(body) != 2 or not body[1] or len(body[1]) % _SAMPLE.itemsize:
        return Error(code="malformed", message="One frame of float32 samples must follow.")
    samples = np.frombuffer(body[1], _SAMPLE)
    if len(samples) > MAX_JOB_SAMPLES:
        return Error(code="too_large", message="A request holds at most 30 s of audio.")
    if not np.isfinite(samples).all():
        return Error(code="malformed", message="The samples must be finite numbers.")
    return request, samples.clip(-1, 1)


async def transcribe_piece(
    engine: EngineLink,
    settings: Settings,
    request: Transcribe,
    samples: Samples,
    kind: Kind = Kind.FILE,
    vocabulary: tuple[str, ...] | None = None,
) -> Transcribed | Error:
    """What the request leaves open comes from the settings."""
    if engine.ready is None:
        return Error(code="busy", message="The engine is still starting. Try again shortly.")
    job = Job(
        samples,
        settings.languages() if request.languages is None else request.languages,
        voice=await _voice_of(samples, settings),
        translate=settings.translate if request.translate is None else request.translate,
        vocabulary=settings.vocabulary if vocabulary is None else vocabulary,
        word_times=settings.word_times if request.word_times is None else request.word_times,
    )
    if reason := engine.why_unable(job.translate, job.word_times):
        return Error(code="unsupported", message=reason)
    try:
        outcome = await engine.transcribe(job, Kind.CLIENT if request.live else kind)
    except EdgedError as error:
        return Error(code="language", message=str(error))
    if not isinstance(outcome, Lost):
        return Transcribed(
            text=outcome.text,
            language=outcome.language,
            confidence=round(outcome.confidence, 4),
            words=outcome.words,
        )
    if outcome.reason == "busy":
        return Error(code="busy", message="Too much audio is waiting. Try again shortly.")
    return Error(code="engine", message=f"The engine failed on this audio. {engine.detail}")


async def _voice_of(samples: Samples, settings: Settings) -> float:
    """A client need not have looked for speech, and Whisper finds words even in silence."""
    voice = 0.0
    for probability in SpeechDetector(settings).probabilities(samples):
        if (voice := max(voice, probability)) >= CERTAIN_VOICE:
            break
        await asyncio.sleep(0)
    return voice


class Requests:
    def __init__(
        self,
        settings: Settings,
        engine: EngineLink,
        history: History,
        publisher: Publisher,
        muting: Muting,
        vocabulary: LiveVocabulary,
        status: Callable[[], Status],
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._history = history
        self._publisher = publisher
        self._muting = muting
        self._vocabulary = vocabulary
        self._status = status
        self._second = 0
        self._this_second: Counter[str] = Counter()
        self._transcribing: set[asyncio.Task[None]] = set()
        self.refused = 0

    async def serve(self, door: Door, socket: zmq.asyncio.Socket) -> None:
        while True:
            frames = await socket.recv_multipart(copy=False)
            parts = [frame.bytes for frame in frames]
            # A REQ socket's envelope ends with an empty frame; a DEALER need not send one.
            split = parts.index(b"") + 1 if b"" in parts[:-1] else 1
            envelope, body = parts[:split], parts[split:]
            match self._over_rate(frames[-1]) or parse(body, door):
                case Error() as error:
                    await self._reply(socket, envelope, error)
                case GetStatus(), _:
                    await self._reply(socket, envelope, self._status())
                case Replay() as request, _:
                    await self._reply(socket, envelope, self._replay(request))
                case GetVocabulary(), _:
                    await self._reply(socket, envelope, self._vocabulary.report())
                case SetVocabulary() as request, _:
                    await self._reply(socket, envelope, self._vocabulary.change(request))
                case Mute() | Unmute() | Hold() | Release() as request, _:
                    await self._reply(socket, envelope, self._muting.answer(request))
                case Transcribe() as request, samples:
                    task = asyncio.create_task(self._transcribe(socket, envelope, request, samples))
                    self._transcribing.add(task)
                    task.add_done_callback(self._transcribing.discard)
            # Receiving does not yield while requests are queued, and audio must not wait for them.
            await asyncio.sleep(0)

    def close(self) -> None:
        for task in self._transcribing:
            task.cancel()

    async def _reply(self, socket: zmq.asyncio.Socket, envelope: list[bytes], reply: Reply) -> None:
        self.refused += isinstance(reply, Error)
        await socket.send_multipart([*envelope, encode(reply)])

    def _over_rate(self, frame: zmq.Frame) -> Error | None:
        if (second := int(time.monotonic())) != self._second:
            self._second = second
            self._this_second.clear()
        peer = _peer(frame)
        self._this_second[peer] += 1
        if self._this_second[peer] <= MAX_REQUESTS_PER_SECOND:
            return None
        return Error(code="rate", message=f"At most {MAX_REQUESTS_PER_SECOND} requests a second.")

    def _replay(self, request: Replay) -> Replayed | Error:
        epoch = self._history.epoch
        if request.epoch not in (None, epoch):
            return Error(code="epoch", message=f"That history has ended. This one is {epoch}.")
        page, through = self._history.replay(request)
        origin = self._publisher.origin(request.source)
        events = [
            Gap(**origin, reason="history", epoch=epoch, first_seq=entry[0], last_seq=entry[-1])
            if isinstance(entry, range)
            else entry
            for entry in page
        ]
        return Replayed(events=events, through=through)

    async def _transcribe(
        self,
        socket: zmq.asyncio.Socket,
        envelope: list[bytes],
        request: Transcribe,
        samples: Samples,
    ) -> None:
        reply = await transcribe_piece(
            self._engine, self._settings, request, samples, vocabulary=self._vocabulary.terms()
        )
        await self._reply(socket, envelope, reply)


def _peer(frame: zmq.Frame) -> str:
    """An IP address, or a local process: a new connection must not bring a new allowance."""
    try:
        return str(frame.get("Peer-Address"))
    except zmq.ZMQError:
        return ""
