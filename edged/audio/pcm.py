"""Samples with no container around them, in chunks of any size."""

import array
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edged.audio.resample import Blocks, Resampler
from edged.errors import EdgedError
from edged.jobs import Samples

_LIMITS = {"rate": range(4000, 384001), "width": range(1, 5), "channels": range(1, 65)}
# Of all channels together. It bounds the time and the memory of one step.
_SAMPLES_AT_ONCE = 32768
# Floats may overshoot 1. This far past it, they are integers that were never scaled.
_LOUDEST_FLOAT = 16


@dataclass(frozen=True)
class PcmFormat:
    """As in a WAV file: interleaved, little-endian, and signed unless one byte wide."""

    rate: int
    width: int
    channels: int

    def __post_init__(self) -> None:
        for name, allowed in _LIMITS.items():
            if (value := getattr(self, name)) not in allowed:
                raise EdgedError(
                    f"The audio's {name} cannot be {value!r}. "
                    f"Give a whole number from {allowed[0]} to {allowed[-1]}."
                )


class _Decoder:
    def __init__(self, form: PcmFormat) -> None:
        self._form = form
        self._resampler = Resampler(int(form.rate), None, frame_size=0)
        self._split_sample = b""

    def feed(self, chunk: Any) -> Iterator[Samples]:
        """Bytes may end in mid-sample. An array has its own width, and a column a channel."""
        is_array = isinstance(chunk, list | tuple | array.array) or hasattr(chunk, "__array__")
        for block in self._from_array(np.asarray(chunk)) if is_array else self._from_bytes(chunk):
            yield from self._resampler.feed(block)

    def flush(self) -> list[Samples]:
        return self._resampler.flush()

    def _from_bytes(self, chunk: Any) -> Iterator[NDArray[np.float32]]:
        width, channels = self._form.width, self._form.channels
        try:
            data = np.frombuffer(self._split_sample + chunk, np.uint8)
        except TypeError:
            raise EdgedError(
                f"A chunk of audio cannot be of type {type(chunk).__name__}. "
                "Give bytes or an array of samples."
            ) from None
        whole = len(data) - len(data) % (width * channels)
        self._split_sample = data[whole:].tobytes()
        for block in _blocks(data[:whole].reshape(-1, channels, width)):
            if width == 3:
                block = np.pad(block, [(0, 0), (0, 0), (1, 0)])
            yield _scaled(block.view("u1" if width == 1 else f"<i{block.shape[2]}")[..., 0])

    def _from_array(self, samples: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
        if samples.ndim == 1 and len(samples) % self._form.channels == 0:
            samples = samples.reshape(-1, self._form.channels)
        if samples.ndim != 2 or samples.shape[1] not in _LIMITS["channels"]:
            raise EdgedError(
                f"Samples cannot have the shape {samples.shape}. Make it (samples, channels)."
            )
        yield from map(_scaled, _blocks(samples))


def read_pcm(chunks: Iterable[Any], form: PcmFormat) -> Blocks:
    decoder = _Decoder(form)
    for chunk in chunks:
        yield from decoder.feed(chunk)
    yield from decoder.flush()


async def read_pcm_async(chunks: AsyncIterable[Any], form: PcmFormat) -> AsyncIterator[Samples]:
    decoder = _Decoder(form)
    async for chunk in chunks:
        for block in decoder.feed(chunk):
            yield block
    for block in decoder.flush():
        yield block


def _blocks(samples: NDArray[Any]) -> Iterator[NDArray[Any]]:
    step = _SAMPLES_AT_ONCE // samples.shape[1]
    return (samples[first : first + step] for first in range(0, len(samples), step))


def _scaled(block: NDArray[Any]) -> NDArray[np.float32]:
    kind, width = block.dtype.kind, block.dtype.itemsize
    if kind == "f" and np.abs(block).max() <= _LOUDEST_FLOAT:
        return block.astype(np.float32)
    if kind in "iu" and width <= 4:
        scaled: Samples = block.astype(np.float32) / np.float32(2 ** (8 * width - 1))
        scaled -= kind == "u"
        return scaled
    raise EdgedError(
        f"These {block.dtype} samples have no known scale. Give floats from -1 to 1, or int16."
    )
