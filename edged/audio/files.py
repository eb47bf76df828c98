"""Decodes whatever FFmpeg can, a little at a time."""

import io
import wave
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from typing import Any, BinaryIO

import av
import numpy as np

from edged.audio.messages import FRAME, InputError
from edged.audio.pcm import PcmFormat, read_pcm
from edged.audio.resample import Blocks, Resampler
from edged.jobs import SAMPLE_RATE

# PyAV 19, which needs Python 3.12, accepts tags in any encoding and has dropped this option.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# A playlist must not make us open the files and addresses that it lists.
_SEALED = {"protocol_whitelist": "none"}
# FFmpeg would otherwise study up to 5 s of a live pipe before it gave any.
_PROMPT = {"analyzeduration": "500000"}
_PIPE_FRAME = 4 * FRAME
_PIPE_READ_BYTES = 32768
_WAV_HEADER_BYTES = 256
# A recorder cannot know its length, and claims 2 or 4 GB.
_ENDLESS_WAV_BYTES = 2**31 - 2**16


def read_file(path: str, channel: int | None = None, frame_size: int = FRAME) -> Blocks:
    """The first audio track, in frames. A `channel` of None mixes them all."""
    return _decode(_as_url(path), path, channel, frame_size, {})


def read_stream(file: BinaryIO, name: str) -> Blocks:
    """Like `read_file`, in blocks of any size. What a pipe has given is not held back."""
    pipe = _Pipe(file)
    if not pipe.head:
        raise InputError("failed", f"{name} is empty. Check where it comes from.")
    if file.seekable():
        file.seek(0)
        yield from _decode(file, name, None, SAMPLE_RATE, _SEALED)
    elif form := pipe.skip_endless_wav_header():
        yield from read_pcm(iter(partial(pipe.read, _PIPE_READ_BYTES), b""), form)
    else:
        yield from _decode(pipe, name, None, _PIPE_FRAME, _SEALED | _PROMPT)


def stated_seconds(path: str) -> float:
    """The length that a file's header gives, or 0."""
    with suppress(OSError, av.FFmpegError), av.open(_as_url(path), **_ANY_TAGS) as container:
        return float((container.duration or 0) / av.time_base)
    return 0


class _Pipe:
    """A pipe whose first bytes can be looked at, and whose reads return what has arrived."""

    def __init__(self, file: BinaryIO) -> None:
        self._read = getattr(file, "read1", file.read)
        self.head = b""
        while len(self.head) < _WAV_HEADER_BYTES and (more := self._read(_WAV_HEADER_BYTES)):
            self.head += more

    def read(self, size: int) -> bytes:
        data, self.head = self.head[:size], self.head[size:]
        return data or self._read(size)

    def skip_endless_wav_header(self) -> PcmFormat | None:
        """FFmpeg searches a WAV's first 64 kB for S/PDIF, which for `arecord` takes 8 s."""
        head = io.BytesIO(self.head)
        with suppress(wave.Error, EOFError, RuntimeError), wave.open(head) as wav:
            width, channels = wav.getsampwidth(), wav.getnchannels()
            if wav.getnframes() * width * channels >= _ENDLESS_WAV_BYTES:
                self.head = head.read()
                return PcmFormat(wav.getframerate(), width, channels)
        return None


def _as_url(path: str) -> str:
    """The prefix keeps FFmpeg from taking a name with a colon in it for another protocol."""
    return f"file:{path}"


def _decode(
    source: Any, name: str, channel: int | None, frame_size: int, options: dict[str, str]
) -> Blocks:
    decoded = 0
    failure = None

    def frames() -> Iterator[av.AudioFrame]:
        # Ending quietly lets the resamplers give up what came just before the damage.
        nonlocal failure
        try:
            with av.open(source, "r", container_options=options, **_ANY_TAGS) as container:
                if not container.streams.audio:
                    raise InputError("failed", f"{name} has no sound in it. Give an audio file.")
                yield from container.decode(audio=0)
        except (OSError, av.FFmpegError) as error:
            failure = error

    # Joined MP3s and broadcasts change format part-way.
    for (rate, *_), stretch in groupby(frames(), _format_of):
        for samples in _converted(stretch, rate, name, channel, frame_size):
            decoded += len(samples)
            yield samples
    if failure is None:
        return
    if isinstance(failure, OSError) and isinstance(source, str):
        problem = f"Cannot read {name}: {failure.strerror}. Check the path."
    elif decoded:
        problem = (
            f"{name} is damaged after {decoded / SAMPLE_RATE:.1f} s. Export it as WAV or FLAC."
        )
    elif isinstance(source, _Pipe):
        problem = f"{name} is not audio that FFmpeg can read from a pipe. Send WAV, or name a file."
    else:
        problem = f"{name} is not audio that FFmpeg can read. Export it as WAV or FLAC."
    raise InputError("failed", problem)


def _format_of(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _converted(
    frames: Iterable[av.AudioFrame], rate: int, name: str, channel: int | None, frame_size: int
) -> Blocks:
    # A codec's frames are a few milliseconds long, so FFmpeg gathers them before Python sees any.
    to_float = av.AudioResampler("flt", frame_size=frame_size * rate // SAMPLE_RATE)
    resampler = Resampler(rate, channel, frame_size)
    for frame in chain(frames, [None]):
        for packed in to_float.resample(frame):
            channels = packed.layout.nb_channels
            if channel is not None and channel >= channels:
                raise InputError(
                    "failed", f"{name} has no channel {channel}. Choose from 0 to {channels - 1}."
                )
            block = np.asarray(packed.to_ndarray(), np.float32).reshape(-1, channels)
            if not np.isfinite(block).all():
                block = np.nan_to_num(block, posinf=0, neginf=0)
            yield from resampler.feed(block)
    yield from resampler.flush()
