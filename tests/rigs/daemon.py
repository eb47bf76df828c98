"""A daemon in a process and a folder of its own."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import numpy as np
import zmq

from edged import client
from edged.audio.messages import CAPTURE_MODULE, FRAME
from edged.client.calls import Call, wait
from edged.daemon.link import WORKER_MODULE
from edged.jobs import SAMPLE_RATE
from tests.recordings import samples_of

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 90
"""Only ever reached by a test that is failing."""


def until(condition):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(client.UnreachableError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"{condition} never held")


def take(subscription, kind, count=1):
    """Events other than heartbeats, up to and including the `count`th of that kind."""
    events = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while count:
        event = subscription.receive(deadline - time.monotonic())
        assert event and time.monotonic() < deadline, f"{count} more {kind} wanted after {events}"
        count -= isinstance(event, kind)
        if kind is client.Heartbeat or not isinstance(event, client.Heartbeat):
            events.append(event)
    return events


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def free_ports():
    """The first of three in a row, below the range that Linux hands to outgoing connections."""
    for first in range(20000 + os.getpid() % 3000 * 3, 32000, 3):
        with suppress(OSError):
            for port in range(first, first + 3):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            return first
    raise OSError("no free ports")


class Daemon:
    """By default both children are doubles. With a `state_dir`, the engine is the real one."""

    def __init__(self, state_dir=None, capture="tests.doubles.capture", env=(), **settings):
        # Not under pytest's folder, whose path can be too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="edged-"))
        self.runtime = self.folder / "run"
        self.address = client.Local(self.runtime)
        self.process = None
        self._is_real = bool(state_dir) and capture == CAPTURE_MODULE
        self._subscriptions = []
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("EDGED_")},
            "EDGED_CONFIG": str(self.folder / "config.toml"),
            "EDGED_RUNTIME_DIR": str(self.runtime),
            "EDGED_STATE_DIR": str(state_dir or self.folder / "state"),
            "PYTHONPATH": str(ROOT),
            "DOUBLE_DIR": str(self.folder),
            "DOUBLE_WORKER": WORKER_MODULE if state_dir else "tests.doubles.worker",
            "DOUBLE_CAPTURE": capture,
            **dict(env),
        }
        self.settings = {"model": "tiny", "backend": "cpu", "sources": {"default": {}}}
        self.configure(**settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for subscription in self._subscriptions:
            subscription.close()
        if self.process:
            self.kill()
        print(self.log, file=sys.stderr)
        shutil.rmtree(self.folder)

    def configure(self, **settings):
        self.settings |= settings
        (self.folder / "config.toml").write_bytes(msgspec.toml.encode(self.settings))
        for source in self.settings["sources"].values():
            if not (pipe := self.folder / source.get("input", "auto")).exists():
                os.mkfifo(pipe)

    def launch(self, *arguments, identity=()):
        module = "edged" if self._is_real else "tests.doubles.daemon"
        command = ["setpriv", "--pdeathsig", "KILL", *identity, sys.executable, "-m", module, "run"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], env=self.env, stdout=log, stderr=log
            )
        return self

    def start(self, *arguments, identity=()):
        self.launch(*arguments, identity=identity)
        until(lambda: self.process.poll() is not None or self.status().state != "starting")
        assert self.process.poll() is None, self.log
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    @property
    def log(self):
        return (self.folder / "log").read_text() if self.process else ""

    def status(self):
        return client.status(self.address)

    def source(self):
        return self.status().sources[0]

    def subscribe(self, *addresses, **options):
        self._subscriptions.append(client.subscribe(*addresses or [self.address], **options))
        return self._subscriptions[-1]

    def join(self, *addresses):
        """A subscription that is known to be live."""
        subscription = self.subscribe(*addresses)
        take(subscription, client.Heartbeat)
        return subscription

    def ask(self, request, expected, *audio):
        with closing(Call(self.address, request, *audio)) as call:
            wait(call.sockets, PATIENCE_SECONDS)
            return call.reply(expected)

    def ask_raw(self, door, *frames):
        with zmq.Context.instance().socket(zmq.REQ) as requester:
            requester.linger, requester.rcvtimeo = 0, PATIENCE_SECONDS * 1000
            requester.connect(f"ipc://{self.runtime / door}")
            requester.send_multipart(frames)
            return requester.recv_json()

    def cli(self, *arguments):
        command = [sys.executable, "-m", "edged", *map(str, arguments)]
        return subprocess.run(
            command, env=self.env, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS
        )

    def behave(self, **behaviour):
        """Instructs the worker double."""
        draft = self.folder / "behaviour.new"
        draft.write_text(json.dumps(behaviour))
        draft.replace(self.folder / "behaviour.json")

    def batches(self):
        """What the worker double was given: samples, whether a partial, and the draft's text."""
        log = self.folder / "batches"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def jobs(self):
        """Whole, as the worker double got them while it was told to `keep_jobs`."""
        return [pickle.loads(path.read_bytes()) for path in sorted(self.folder.glob("*.job"))]

    def feed(self, *parts, into="auto"):
        """Gives the capture double recordings, by name, or samples."""
        audio = np.concatenate([samples_of(p) if isinstance(p, str) else p for p in parts])
        with (self.folder / into).open("wb", buffering=0) as pipe:
            for frame in np.pad(audio, (0, -len(audio) % FRAME)).reshape(-1, FRAME):
                pipe.write(frame.tobytes())

    def say(self, *names, into="auto"):
        """Each as an utterance of its own."""
        for name in names:
            self.feed(name, silence(0.8), into=into)
