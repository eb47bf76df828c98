"""The only user of PortAudio, which starts when it is imported, and can hang or abort."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edged.audio.clock import CaptureClock
from edged.audio.devices import Device, busy, choose, explain_missing, plan_channels
from edged.audio.messages import FRAME, Audio, InputError, Opened
from edged.audio.resample import Resampler
from edged.config import SourceSettings
from edged.errors import first_line
from edged.jobs import SAMPLE_RATE

_DEVICE_UNAVAILABLE = -9985
# A frame is a whole number of samples at this rate, so the device's blocks keep step with frames.
_PREFERRED_RATE = 48000
# A sound server's packets do not keep step, which delays a frame by up to one block.
_BLOCKS_A_FRAME = 2
# ALSA's buffer, to ride out a busy CPU.
_BUFFER_SECONDS = 0.05
# Zeros fed ahead of the audio cover what the resampler holds back, so no frame waits a block.
_HEAD_START_SECONDS = 0.003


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
    form = {"device": device.index, "channels": channels, "dtype": "float32"}
    try:
        portaudio.check_input_settings(samplerate=_PREFERRED_RATE, **form)
        rate = source.rate or _PREFERRED_RATE
    except portaudio.PortAudioError:
        rate = source.rate or device.rate
    try:
        block = round(FRAME * rate / SAMPLE_RATE / _BLOCKS_A_FRAME)
        stream = portaudio.InputStream(rate, block, latency=_BUFFER_SECONDS, **form)
    except portaudio.PortAudioError as error:
        if _DEVICE_UNAVAILABLE in error.args:
            raise busy(device.name) from None
        raise InputError(
            "failed",
            f"{device.name} will not open ({first_line(error)}). Re-plug it, or set `rate`.",
        ) from None
    try:
        clock = CaptureClock(time.monotonic())
        stream.start()
        yield Opened(f"{device.label}, {rate} Hz, {channels} ch")
        yield from _read(stream, rate, channel, pace, clock)
    except portaudio.PortAudioError:
        raise InputError("unplugged", f"{device.name} went away. Plug it in again.") from None
    finally:
        stream.close()


def _read(
    stream: Any, rate: int, channel: int | None, pace: Callable[[], int], clock: CaptureClock
) -> Iterator[Audio]:
    resampler = Resampler(rate, channel)
    resampler.feed(np.zeros((round(_HEAD_START_SECONDS * rate), stream.channels), np.float32))
    overflowed = False
    while True:
        block, dropped = stream.read(pace() * _BLOCKS_A_FRAME * stream.blocksize)
        seconds, at_latest = len(block) / rate, time.monotonic() - stream.read_available / rate
        if dropped:
            overflowed, clock = True, CaptureClock(at_latest - seconds)
        heard_at = clock.date(seconds, at_latest)
        if resampled := resampler.feed(block):
            yield Audio(np.concatenate(resampled), heard_at, overflowed)
            overflowed = False
