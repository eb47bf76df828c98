"""Plays speech to a private daemon in real time, and measures what a subscriber sees."""

import os
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edged import client
from edged.config import Settings
from edged.engine.machine import kib_field
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE, Samples

_PAUSE_SECONDS = 1.5
_ROOM_LEVEL = 10 ** (-66 / 20)
# A clip is cut off after its last 10 ms within this range of its loudest, and ends there.
_SPEECH_RANGE_DB = 30
_LEVEL_SAMPLES = SAMPLE_RATE // 100
_SETTLE_SECONDS = 2


@dataclass(frozen=True)
class LiveFigures:
    ready_seconds: float
    silence_ms: int
    delays_ms: list[float]
    """From each clip's last speech sample to its final. One that got no final has no entry."""
    texts: list[str]
    engine_busy_share: float
    """While the clips were playing."""
    idle_core_share: float
    """Of all the daemon's processes, listening to a quiet room."""
    idle_engine_seconds: float
    resident_mib: dict[str, int]


def measure_live(settings: Settings, clips: Sequence[Samples], idle_seconds: int) -> LiveFigures:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ends = _write_recording(folder / "speech.wav", clips, idle_seconds)
        started = time.monotonic()
        with _daemon(settings, folder) as daemon:
            address = client.Local(folder)
            _await_audio(daemon, address, 0)
            ready_seconds = time.monotonic() - started
            # The least lag seen between the clock and the audio dates the audio's first sample.
            origin = min(_audio_origin(address) for _ in range(100))

            _await_audio(daemon, address, _SETTLE_SECONDS)
            before = client.status(address)
            pids = {"supervisor": before.pid, "worker": before.engine.pid}
            pids["capture"] = before.sources[0].pid
            cpu_before = sum(map(_cpu_seconds, pids.values()))
            time.sleep(idle_seconds)
            idle_cpu = sum(map(_cpu_seconds, pids.values())) - cpu_before
            quiet = client.status(address)
            finals = _collect_finals(daemon, address, origin)
            after = client.status(address)
            del pids["capture"]  # It has ended with the file.
            resident = {
                name: kib_field(Path(f"/proc/{pid}/status"), "VmHWM") // 1024
                for name, pid in pids.items()
            }

    delays = []
    for end in ends:
        # A clip with a pause in it has several finals. Its last ends within a word of the clip.
        if arrivals := [at for at, final in finals if abs(final.end - end) < _PAUSE_SECONDS / 3]:
            delays.append(1000 * (arrivals[-1] - end))
    talk_seconds = after.sources[0].seconds - quiet.sources[0].seconds
    return LiveFigures(
        ready_seconds=ready_seconds,
        silence_ms=settings.silence_ms,
        delays_ms=delays,
        texts=[final.text for _, final in finals],
        engine_busy_share=(after.engine.busy_seconds - quiet.engine.busy_seconds) / talk_seconds,
        idle_core_share=idle_cpu / idle_seconds,
        idle_engine_seconds=quiet.engine.busy_seconds - before.engine.busy_seconds,
        resident_mib=resident,
    )


def _write_recording(path: Path, clips: Sequence[Samples], idle_seconds: int) -> list[float]:
    """A quiet room, then the clips. Returns when each one's speech ends, in seconds."""
    parts = [np.zeros((2 * _SETTLE_SECONDS + idle_seconds) * SAMPLE_RATE, np.float32)]
    ends = []
    for clip in clips:
        frames = clip[: len(clip) // _LEVEL_SAMPLES * _LEVEL_SAMPLES].reshape(-1, _LEVEL_SAMPLES)
        power = np.square(frames).mean(axis=1)
        last = np.flatnonzero(power >= power.max() / 10 ** (_SPEECH_RANGE_DB / 10))[-1]
        parts.append(frames[: last + 1].ravel())
        ends.append(sum(map(len, parts)) / SAMPLE_RATE)
        parts.append(np.zeros(int(_PAUSE_SECONDS * SAMPLE_RATE), np.float32))
    audio = np.concatenate(parts)
    audio += np.random.default_rng(0).normal(0, _ROOM_LEVEL, len(audio))
    with wave.open(str(path), "wb") as recording:
        recording.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        recording.writeframes((audio.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return ends


@contextmanager
def _daemon(settings: Settings, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """With the user's engine and timing, but none of their sockets, history or subscribers."""
    shared: tuple[str, ...]
    shared = ("model", "backend", "language", "memory_mib", "reserve_mib", "full_window")
    shared += ("speech_threshold", "silence_ms", "early_finals", "vocabulary", "word_times")
    shared += ("partials", "partial_interval_ms", "partial_share", "context")
    values = {name: value for name in shared if (value := getattr(settings, name)) is not None}
    values["state_dir"] = str(settings.state_folder)
    values["runtime_dir"] = str(folder)
    values["sources"] = {"bench": {"input": str(folder / "speech.wav")}}
    (folder / "config.toml").write_bytes(msgspec.toml.encode(values))
    environment = {name: text for name, text in os.environ.items() if not name.startswith("EDGED_")}
    command = [sys.executable, "-m", "edged", "run", "--config", str(folder / "config.toml")]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as daemon,
    ):
        try:
            yield daemon
        except EdgedError:
            if daemon.poll() is None:
                raise
            raise EdgedError((folder / "log").read_text().splitlines()[-1]) from None
        finally:
            daemon.terminate()


def _check_alive(daemon: subprocess.Popen[bytes]) -> None:
    if daemon.poll() is not None:
        raise EdgedError("The daemon ended.")


def _await_audio(daemon: subprocess.Popen[bytes], address: client.Local, seconds: float) -> None:
    while True:
        _check_alive(daemon)
        with suppress(client.UnreachableError):
            if client.status(address).sources[0].seconds > seconds:
                return
        time.sleep(0.02)


def _audio_origin(address: client.Local) -> float:
    time.sleep(0.007)
    heard = client.status(address).sources[0].seconds
    return time.monotonic() - heard


def _collect_finals(
    daemon: subprocess.Popen[bytes], address: client.Local, origin: float
) -> list[tuple[float, client.Final]]:
    """Each with when it arrived, in seconds of the audio."""
    finals = []
    with closing(client.subscribe(address)) as events:
        for event in events:
            if isinstance(event, client.Final):
                finals.append((time.monotonic() - origin, event))
            elif isinstance(event, client.Heartbeat):
                _check_alive(daemon)
                if all(p.state == "ended" and not p.open for p in event.sources.values()):
                    break
    return finals


def _cpu_seconds(pid: int | None) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9
