"""An app's own audio, transcribed by the daemon. The finals come to that app alone.

numpy, FFmpeg and asyncio are imported only once there is audio to send.
"""

import io
import os
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Generator,
    Iterable,
    Sequence,
)
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Any

from edged.client.address import Address, Local
from edged.client.calls import RefusedError
from edged.config import Settings, load_settings
from edged.errors import EdgedError
from edged.protocol import Error, Final, Transcribe

if TYPE_CHECKING:
    from edged.audio.resample import Blocks
    from edged.jobs import Samples

    _Audio = Blocks | AsyncIterable[Samples]

_BYTES = (bytes, bytearray, memoryview)


class Transcription:
    """Finals in order, for `for` or `async for`, once. Leaving the loop stops the work."""

    def __init__(self, finals: AsyncGenerator[Final, None]) -> None:
        self._finals: AsyncGenerator[Final, None] | None = finals

    def __aiter__(self) -> AsyncGenerator[Final, None]:
        finals, self._finals = self._finals, None
        if finals is None:
            raise EdgedError("This audio has been read already. Keep its finals in a list.")
        return finals

    def __iter__(self) -> Generator[Final, None, None]:
        from edged.client.background import in_background

        return in_background(self.__aiter__())


def transcribe(
    audio: Any,
    address: Address | None = None,
    *,
    rate: int | None = None,
    width: int = 2,
    channels: int = 1,
    language: str | Sequence[str] | None = None,
    translate: bool | None = None,
    word_times: bool | None = None,
) -> Transcription:
    """A whole clip: a path, an open file or the bytes of one; with `rate`, an array or PCM bytes.

    Options left as None take the daemon's settings.
    """
    from edged.audio.files import read_file, read_stream
    from edged.audio.pcm import PcmFormat, read_pcm
    from edged.jobs import SAMPLE_RATE

    source = "clip"
    if isinstance(audio, str | os.PathLike):
        source = os.fspath(audio)
        blocks = read_file(source, frame_size=SAMPLE_RATE)
    elif hasattr(audio, "read"):
        blocks = read_stream(audio, "The clip")
    elif rate is not None:
        blocks = read_pcm([audio], PcmFormat(rate, width, channels))
    elif isinstance(audio, _BYTES):
        blocks = read_stream(io.BytesIO(audio), "The clip")
    else:
        raise EdgedError("Samples do not say how fast they are. Give their rate, as rate=16000.")
    request = Transcribe(languages=_codes(language), translate=translate, word_times=word_times)
    return Transcription(_finals(source, blocks, address, request))


def transcribe_stream(
    chunks: Iterable[Any] | AsyncIterable[Any],
    address: Address | None = None,
    *,
    rate: int,
    width: int = 2,
    channels: int = 1,
    language: str | Sequence[str] | None = None,
    translate: bool | None = None,
    word_times: bool | None = None,
) -> Transcription:
    """Chunks of PCM bytes, or arrays, as they are recorded. Each utterance comes as it ends."""
    from edged.audio.pcm import PcmFormat, read_pcm, read_pcm_async

    form = PcmFormat(rate, width, channels)
    request = Transcribe(
        languages=_codes(language), translate=translate, word_times=word_times, live=True
    )
    blocks: _Audio = (
        read_pcm_async(chunks, form)
        if isinstance(chunks, AsyncIterable)
        else read_pcm(chunks, form)
    )
    return Transcription(_finals("stream", blocks, address, request))


def _codes(language: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if language is None:
        return None
    return Settings(language=language if isinstance(language, str) else tuple(language)).languages()


async def _finals(
    source: str, blocks: "_Audio", address: Address | None, request: Transcribe
) -> AsyncGenerator[Final, None]:
    from edged.client.engine import shared_engine
    from edged.clips.pipeline import cut, transcribe_cuts
    from edged.clips.reading import Reader
    from edged.speech.pieces import Cutter

    cutter = Cutter(load_settings(), joins=not request.live)
    async with shared_engine(address or Local()) as engine, AsyncExitStack() as stack:
        arriving = (
            blocks
            if isinstance(blocks, AsyncIterable)
            else await stack.enter_async_context(aclosing(Reader(blocks)))
        )
        cuts = cut(source, arriving, cutter)
        async with aclosing(transcribe_cuts(cuts, engine, request)) as results:
            async for result in results:
                if isinstance(result, Error):
                    raise RefusedError(result)
                yield result
