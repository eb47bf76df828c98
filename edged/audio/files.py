"""Decodes whatever FFmpeg can, a little at a time."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import av
import numpy as np

from edged.audio.messages import FRAME, InputError
from edged.audio.resample import Resampler
from edged.jobs import SAMPLE_RATE, Samples

# PyAV 19, which needs Python 3.12, accepts tags in any encoding and has dropped this option.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def read_file(path: str, channel: int | None = None, frame_size: int = FRAME) -> Iterator[Samples]:
    """The first audio track, in frames. A `channel` of None mixes them all."""
    decoded = 0
    try:
        # The prefix keeps FFmpeg from taking a name with a colon in it for a URL.
        with av.open(f"file:{path}", **_ANY_TAGS) as container:
            if not container.streams.audio:
                raise InputError("failed", f"{path} has no sound in it. Give an audio file.")
            # Joined MP3s and broadcasts change format part-way.
            for _, stretch in groupby(container.decode(audio=0), _format_of):
                for samples in _converted(stretch, path, channel, frame_size):
                    decoded += len(samples)
                    yield samples
    except OSError as error:
        raise InputError(
            "failed", f"Cannot read {path}: {error.strerror}. Check the path."
        ) from None
    except av.FFmpegError:
        problem = (
            f"is damaged after {decoded / SAMPLE_RATE:.1f} s"
            if decoded
            else "is not audio that FFmpeg can read"
        )
        raise InputError("failed", f"{path} {problem}. Export it as WAV or FLAC.") from None


def _format_of(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _converted(
    frames: Iterable[av.AudioFrame], path: str, channel: int | None, frame_size: int
) -> Iterator[Samples]:
    to_float = av.AudioResampler("flt")
    resampler = None
    for frame in frames:
        channels = frame.layout.nb_channels
        if channel is not None and channel >= channels:
            raise InputError(
                "failed", f"{path} has no channel {channel}. Choose from 0 to {channels - 1}."
            )
        resampler = resampler or Resampler(frame.sample_rate, channel, frame_size)
        for packed in to_float.resample(frame):
            block = np.asarray(packed.to_ndarray(), np.float32).reshape(-1, channels)
            yield from resampler.feed(np.nan_to_num(block, posinf=0, neginf=0))
    if resampler:
        yield from resampler.flush()
