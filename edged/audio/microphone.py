"""The only user of PortAudio, which starts when it is imported, and can hang or abort."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edged.audio.devices import Device, busy, choose, explain_missing, plan_channels
from edged.audio.messages import FRAME, Audio, InputError, Opened
from edged.audio.resample import Resampler
from edged.config import SourceSettings
from edged.errors import first_line
from edged.jobs import SAMPLE_RATE

_DEVICE_UNAVAILABLE = -9985
# ALSA's buffer: long enough to ride out a busy CPU. It wakes us every quarter of this or so.
_BUFFER_SECONDS = 0.05
# Reads run this far past each frame's end, so that the resampler need not wait for the next.
_LOOKAHEAD_SECONDS = 0.003


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError:
        raise InputError("failed", "PortAudio is missing. Install libportaudio2.") from None
    return sounddevice


def list_devices() -> list[Device]:
    portaudio = _portaudio()
    default = portaudio.default.device[0]
    return [
        Device(index, info["name"], channels, round(info["default_samplerate"]), index == default)
        for index, info in enumerate(portaudio.query_devices())
        if (channels := info["max_input_channels"])
    ]


def rescan() -> None:
    """PortAudio lists devices only as it starts, and sounddevice has no public restart."""
    portaudio = _portaudio()
    portaudio._terminate()
    portaudio._initialize()


def record(source: SourceSettings, pace: Callable[[], int]) -> Iterator[Opened | Audio]:
    """Runs until it raises `InputError`. `pace` gives the number of frames to read next."""
    portaudio = _portaudio()
    device = choose(list_devices(), source.input)
    if device is None:
        raise explain_missing(source.input)
    channels, channel = plan_channels(device, source.channel)
    rate = source.rate or device.rate
    try:
        stream = portaudio.InputStream(
            rate, device=device.index, channels=channels, dtype="float32", latency=_BUFFER_SECONDS
        )
    except portaudio.PortAudioError as error:
        if _DEVICE_UNAVAILABLE in error.args:
            raise busy(device.name) from None
        raise InputError(
            "failed",
            f"{device.name} will not open ({first_line(error)}). Re-plug it, or set `rate`.",
        ) from None
    try:
        stream.start()
        yield Opened(f"{device.label}, {rate} Hz, {channels} ch")
        yield from _read(stream, rate, channel, pace)
    except portaudio.PortAudioError:
        raise InputError("unplugged", f"{device.name} went away. Plug it in again.") from None
    finally:
        stream.close()


def _read(stream: Any, rate: int, channel: int | None, pace: Callable[[], int]) -> Iterator[Audio]:
    resampler = Resampler(rate, channel)
    frames = taken = 0
    overflowed = False
    while True:
        frames += pace()
        goal = round((frames * FRAME / SAMPLE_RATE + _LOOKAHEAD_SECONDS) * rate)
        block, dropped = stream.read(goal - taken)
        taken = goal
        overflowed |= dropped
        if resampled := resampler.feed(block):
            yield Audio(np.concatenate(resampled), time.monotonic(), overflowed)
            overflowed = False
