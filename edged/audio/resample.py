"""From any rate and channel count to what Whisper hears."""

from collections.abc import Generator

import av
import numpy as np
from numpy.typing import NDArray

from edged.audio.messages import FRAME
from edged.jobs import SAMPLE_RATE, Samples

Blocks = Generator[Samples, None, None]
"""Audio that is read as it is asked for. Closing it lets go of its source."""


class Resampler:
    """FFmpeg's resampler. It holds back 1 ms, where soxr's bursts would delay a final by 40."""

    def __init__(self, rate: int, channel: int | None, frame_size: int = FRAME) -> None:
        """A `channel` of None mixes them all. A `frame_size` of 0 gives samples as they come."""
        self._rate = rate
        self._channel = channel
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, frame_size)

    def feed(self, block: NDArray[np.float32]) -> list[Samples]:
        """`block` is (samples, channels). Returns whole frames."""
        mono = _mixed(block) if self._channel is None else block[:, self._channel]
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(mono[None]), "flt", "mono")
        frame.sample_rate = self._rate
        return self._resample(frame)

    def flush(self) -> list[Samples]:
        """What was held back. The last frame may be short."""
        return self._resample(None)

    def _resample(self, frame: av.AudioFrame | None) -> list[Samples]:
        return [out.to_ndarray()[0].clip(-1, 1) for out in self._resampler.resample(frame)]


def _mixed(block: NDArray[np.float32]) -> Samples:
    # `mean` takes four times as long over so short an axis.
    mean: Samples = np.einsum("sc->s", block) / np.float32(block.shape[1])
    return mean
