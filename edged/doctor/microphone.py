"""Checks a source by listening to it for a moment, as the daemon would. Nothing is kept."""

import subprocess

from edged import channel
from edged.audio.messages import CAPTURE_MODULE, FRAME, Audio, CaptureRequest, Opened, Unavailable
from edged.config import SourceSettings, names_a_file
from edged.doctor.findings import Finding
from edged.jobs import SAMPLE_RATE
from edged.protocol import SourceStatus

# Not taken from daemon.source, which loads Silero: doctor must run where that is broken.
_PATIENCE_SECONDS = 20
_LISTENED_FRAMES = 2 * SAMPLE_RATE // FRAME


def check_source(source: SourceSettings) -> Finding:
    try:
        with channel.run_child(CAPTURE_MODULE, subprocess.DEVNULL, _PATIENCE_SECONDS) as (_, link):
            link.send(CaptureRequest(source))
            return _listen(link, source)
    except (EOFError, ConnectionError, TimeoutError):
        return Finding("failed", "The sound system hung or crashed. Re-plug the microphone.")


def _listen(link: channel.Channel, source: SourceSettings) -> Finding:
    device = source.input
    for _ in range(_LISTENED_FRAMES):
        match link.receive():
            case Unavailable(detail=detail):
                return Finding("failed", detail)
            case Opened(device=device) if names_a_file(source.input):
                return Finding("ok", device)
            case Audio(samples=samples) if samples.any():
                return Finding("ok", device)
    return _silent(device)


def check_served_source(source: SourceStatus) -> Finding:
    """The daemon holds the device, so take its word."""
    device = source.device or source.input
    if source.state == "starting":
        return Finding("warning", f"{device} is not open yet. Wait, and ask again.")
    if source.state not in ("listening", "ended"):
        return Finding("failed", source.detail)
    return _silent(device) if source.silent else Finding("ok", device)


def _silent(device: str) -> Finding:
    return Finding(
        "warning", f"{device} gives only zeros. Unmute it, or choose another from `edged devices`."
    )
