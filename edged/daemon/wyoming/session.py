"""Answers one client: `describe`, and a `transcript` for each stream of audio."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from msgspec import Struct
from wyoming import asr
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

from edged.audio.pcm import PcmFormat, read_pcm_async
from edged.clips.pipeline import Engine, cut, transcribe_cuts
from edged.config import Settings
from edged.daemon.link import EngineLink
from edged.daemon.requests import transcribe_piece
from edged.daemon.tasks import running
from edged.daemon.wyoming.wire import Refusal, Wire, fields_of
from edged.errors import EdgedError
from edged.jobs import Ready
from edged.protocol import MAX_TERMS, Error, Final, Transcribe
from edged.speech.pieces import Cutter
from edged.terms import clean_terms

MAX_STREAMS = 16
MAX_STREAM_SECONDS = 300

_WHISPERS_CODES = {"nb": "no", "iw": "he", "jv": "jw", "fil": "tl"}


class _Asked(Struct, frozen=True):
    """A `transcribe` event."""

    language: str | None = None
    transcript_names: list[str] | None = None
    transcript_terms: list[str] | None = None


class _Text(Struct, frozen=True):
    text: str | None = None


@dataclass(frozen=True)
class Service:
    """What all clients share."""

    settings: Settings
    engine: EngineLink
    vocabulary: Callable[[], tuple[str, ...]]
    info: Info
    streams: asyncio.Semaphore


def describe(ready: Ready) -> Info:
    whisper = Attribution("OpenAI", "https://github.com/openai/whisper")
    model = AsrModel(
        name=ready.model,
        attribution=whisper,
        installed=True,
        description=f"{ready.model} on {ready.backend}",
        version=None,
        languages=list(ready.languages),
    )
    program = AsrProgram(
        name="edged",
        attribution=whisper,
        installed=True,
        description="Whisper speech-to-text",
        version=version("edged"),
        models=[model],
    )
    return Info(asr=[program])


class Session:
    def __init__(self, wire: Wire, service: Service) -> None:
        self._wire = wire
        self._service = service

    async def run(self) -> None:
        """Ends with EOFError or OSError when the client goes, or with an `EdgedError`."""
        asked = _Asked()
        while True:
            event = await self._next()
            if asr.Transcribe.is_type(event.type):
                asked = fields_of(event, _Asked)
            elif AudioChunk.is_type(event.type):
                await self._stream(asked, event)
                asked = _Asked()
            elif AudioStop.is_type(event.type):
                await self._wire.write(asr.Transcript(""))
                asked = _Asked()

    async def _next(self) -> Event:
        event = await self._wire.read()
        if Describe.is_type(event.type):
            await self._wire.write(self._service.info)
        elif Ping.is_type(event.type):
            await self._wire.write(Pong(fields_of(event, _Text).text))
        return event

    async def _stream(self, asked: _Asked, event: Event) -> None:
        """From the first chunk. The reading has a task to itself, to notice a client that goes."""
        if self._service.streams.locked():
            raise Refusal("busy", f"{MAX_STREAMS} clients are sending audio. Try again shortly.")
        form = fields_of(event, PcmFormat)
        chunks: asyncio.Queue[bytes | None] = asyncio.Queue(1)
        began, size = time.monotonic(), 0
        async with self._service.streams, running(self._answer(asked, form, chunks)) as answering:
            while not AudioStop.is_type(event.type):
                audio = _audio_of(event, form)
                size += len(audio)
                seconds = size / (form.rate * form.width * form.channels)
                if max(seconds, time.monotonic() - began) > MAX_STREAM_SECONDS:
                    raise Refusal(
                        "too_large", f"A stream lasts at most {MAX_STREAM_SECONDS} s. Stop sooner."
                    )
                await chunks.put(audio)
                event = await self._next()
            await chunks.put(None)
            await asyncio.wait(answering)

    async def _answer(
        self, asked: _Asked, form: PcmFormat, chunks: asyncio.Queue[bytes | None]
    ) -> None:
        settings, link = self._service.settings, self._service.engine
        request = Transcribe(
            languages=_languages(asked.language), translate=False, word_times=False, live=True
        )
        link.check_languages(request.languages or ())
        terms = _terms(self._service.vocabulary(), asked)
        # A batch of 1 keeps little of each client's audio waiting. Several clients still share one.
        engine = Engine(partial(transcribe_piece, link, settings, vocabulary=terms), 1, False)
        # The client waits for its own pause before it stops, and the guess is made in that time.
        cutter = Cutter(settings, guesses=settings.early_finals)
        cuts = cut("The stream", read_pcm_async(_until_none(chunks), form), cutter)
        finals: list[Final] = []
        async with aclosing(transcribe_cuts(cuts, engine, request)) as results:
            async for result in results:
                if isinstance(result, Error):
                    raise Refusal(result.code, result.message)
                finals.append(result)
        text = " ".join(final.text for final in finals)
        await self._wire.write(
            asr.Transcript(text, language=finals[0].language if finals else None)
        )


async def _until_none(chunks: asyncio.Queue[bytes | None]) -> AsyncIterator[bytes]:
    while (chunk := await chunks.get()) is not None:
        yield chunk


def _audio_of(event: Event, form: PcmFormat) -> bytes:
    """Empty for the events that may come between chunks."""
    if AudioStart.is_type(event.type) or asr.Transcribe.is_type(event.type):
        raise Refusal("malformed", f"{event.type} came in mid-stream. Send audio-stop first.")
    if not AudioChunk.is_type(event.type):
        return b""
    if fields_of(event, PcmFormat) != form:
        raise Refusal("malformed", "The audio's format changed in mid-stream. Keep to one.")
    return event.payload or b""


def _languages(tag: str | None) -> tuple[str, ...] | None:
    """A tag such as en-US, as Whisper's code. None takes the daemon's setting."""
    if not tag:
        return None
    code = re.split("[-_]", tag[:16].lower())[0]
    return () if code == "auto" else (_WHISPERS_CODES.get(code, code),)


def _terms(vocabulary: tuple[str, ...], asked: _Asked) -> tuple[str, ...]:
    """The client's are only hints, so one that is unusable or does not fit is left out."""
    terms = list(vocabulary)
    hints = [*(asked.transcript_names or ()), *(asked.transcript_terms or ())]
    for hint in hints[: MAX_TERMS - len(terms)]:
        with suppress(EdgedError):
            terms += clean_terms(hint)
    return tuple(dict.fromkeys(terms))
