"""Feeds the daemon a day of audio, faster than real time, while breaking it.

    python -m scripts.soak [--hours 24] [--faults 200] [--subscribers 100]

The supervisor, Silero, SQLite, the sockets and `edged.client` are real. The microphone and the
engine worker are the doubles in tests/. Prints JSON, and exits with 1 if any check fails.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import zmq

from edged.jobs import SAMPLE_RATE
from edged.protocol import Discard, Event, Final, Gap, Start
from tests.doubles.endless import SLOT, SLOTS_AN_HOUR, speech_in
from tests.rigs.daemon import Daemon, until

_AUDIENCES = 4
_HISTORY_FINALS = 2000
# Long enough, in a full run, to overflow both of a subscriber's queues.
_STALL_SHARE = 0.12
_WARM_UP_SHARE = 0.2
_ALLOWED_GROWTH = 0.02
_ALLOWED_RECALL_LOSS = 0.01


class Saboteur:
    """Each fault returns once the daemon has noticed it."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.injected: Counter[str] = Counter()
        self.survivable: dict[str, Callable[[], None]] = {
            "worker killed": partial(self._fail_worker, "killed"),
            "capture killed": partial(self._signal_capture, signal.SIGKILL),
            "overload": self._overload,
            "CUDA error": partial(self._fail_worker, "cuda"),
            "full disk": self._fill_disk,
            "capture hung": partial(self._signal_capture, signal.SIGSTOP),
            "worker out of memory": partial(self._fail_worker, "memory"),
            "supervisor frozen": self._freeze,
            "worker hung": partial(self._fail_worker, "hang"),
        }

    def pace(self, pace: str) -> None:
        draft = self._daemon.folder / "pace.new"
        draft.write_text(pace)
        draft.replace(self._daemon.folder / "pace")

    def inject(self, name: str) -> None:
        self.injected[name] += 1
        self.survivable[name]()
        self.pace("fast")

    def restart(self, is_clean: bool) -> None:
        self.injected["supervisor stopped" if is_clean else "supervisor killed"] += 1
        until(lambda: self._daemon.status().state == "ready" and self._daemon.source().speaking)
        self._daemon.stop() if is_clean else self._daemon.kill()
        self._daemon.start()

    def _fail_worker(self, fault: str) -> None:
        daemon = self._daemon
        before = daemon.status().engine.restarts
        daemon.behave(fault=fault, once=True)
        until(lambda: not (daemon.folder / "behaviour.json").exists())
        # Or a restart of a second would cost minutes of audio.
        self.pace("real")
        until(lambda: (now := daemon.status().engine).restarts > before and now.state == "ready")

    def _signal_capture(self, number: int) -> None:
        before = self._daemon.source()
        os.kill(before.pid, number)
        until(lambda: (now := self._daemon.source()).pid != before.pid and now.gaps > before.gaps)

    def _overload(self) -> None:
        before = self._daemon.status().engine.dropped_finals
        self._daemon.behave(hold=True)
        until(lambda: self._daemon.status().engine.dropped_finals > before)
        self._daemon.behave()
        until(lambda: self._daemon.status().engine.state == "ready")

    def _fill_disk(self) -> None:
        pid = self._daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        until(lambda: self._daemon.status().history.state == "memory")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)

    def _freeze(self) -> None:
        self._daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(2)
        self._daemon.process.send_signal(signal.SIGCONT)


def footprint(pid: int) -> dict[str, int]:
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    descriptors = []
    # Our own status requests hold one for a moment.
    for _ in range(5):
        time.sleep(0.02)
        descriptors.append(len(list((process / "fd").iterdir())))
    return {
        "memory_kib": int(status["VmRSS"].split()[0]),
        "threads": int(status["Threads"]),
        "descriptors": min(descriptors),
    }


def detection(events: list[Event], slots: range) -> float:
    """The share of the utterances outside any gap that got a final at the right time."""
    heard, lost = set(), set()
    for event in events:
        if isinstance(event, Final | Gap) and event.start is not None and event.end is not None:
            first, last = (int(at * SAMPLE_RATE) for at in (event.start, event.end))
            if isinstance(event, Gap):
                lost.update(range(first // SLOT, last // SLOT + 1))
            elif abs(first % SLOT - speech_in(first // SLOT)[0]) < SAMPLE_RATE / 2:
                heard.add(first // SLOT)
    spoken = set(slots) - lost
    return round(len(spoken & heard) / len(spoken), 4)


def endure(
    daemon: Daemon, saboteur: Saboteur, audiences: list[Any], hours: float, faults: int
) -> list[dict[str, int]]:
    """One supervisor, for all the hours. Returns its footprint before each fault."""
    footprints = []
    names = cycle(saboteur.survivable)
    stall = max(1, round(faults * _STALL_SHARE))
    for step in range(faults):
        while daemon.source().seconds < hours * 3600 * (step + 1) / faults:
            time.sleep(0.1)
        footprints.append(footprint(daemon.process.pid))
        if statuses := [each.returncode for each in audiences if each.poll() is not None]:
            sys.exit(f"A process of subscribers ended with {statuses[0]}")
        if step % stall == 0:
            for index, audience in enumerate(audiences):
                is_stalled = index == step // stall % len(audiences)
                audience.send_signal(signal.SIGSTOP if is_stalled else signal.SIGCONT)
        saboteur.inject(next(names))
        print(f"{step + 1}/{faults}", footprints[-1], file=sys.stderr, flush=True)
    return footprints


def soak(hours: float, faults: int, subscribers: int) -> dict[str, Any]:
    began = time.monotonic()
    settings = {"history_max_finals": _HISTORY_FINALS, "engine_timeout_seconds": 3}
    with (
        Daemon(capture="tests.doubles.endless", **settings) as daemon,
        zmq.Context.instance().socket(zmq.SUB) as witness,
    ):
        # With no limit on its queue it misses nothing, and is read only at the end.
        witness.rcvhwm = 0
        witness.subscribe("")
        witness.connect(f"ipc://{daemon.runtime}/events")
        saboteur = Saboteur(daemon)
        saboteur.pace("quiet")
        first_run = daemon.start().status().run
        command = ["setpriv", "--pdeathsig", "KILL", sys.executable, "-m", "tests.rigs.audience"]
        audiences: list[Any] = [
            subprocess.Popen(
                [*command, daemon.runtime, str(len(range(index, subscribers, _AUDIENCES)))],
                env=daemon.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for index in range(min(_AUDIENCES, subscribers))
        ]
        for audience in audiences:
            audience.stdout.readline()
        first_slot = int(daemon.source().seconds * SAMPLE_RATE) // SLOT + 1
        saboteur.pace("fast")

        restarts = max(2, faults // 10)
        footprints = endure(daemon, saboteur, audiences, hours, faults - restarts)
        seconds = daemon.source().seconds
        for audience in audiences:
            audience.send_signal(signal.SIGCONT)
        until(lambda: daemon.status().state == "ready")
        for restart in range(restarts):
            saboteur.restart(is_clean=restart % 4 == 1)
        saboteur.pace("quiet")
        until(lambda: daemon.source().silent and not daemon.status().engine.backlog_seconds)
        last = daemon.source().seq
        audits = [
            audit
            for audience in audiences
            for audit in json.loads(audience.communicate(f"{last}\n")[0])
        ]
        events: list[Event] = []
        while witness.poll(0):
            event = msgspec.json.decode(witness.recv_multipart()[1], type=Event)
            events += [event] if event.run == first_run else []

    slots = range(first_slot, int(hours * SLOTS_AN_HOUR))
    window = min(SLOTS_AN_HOUR, len(slots) // 2)
    tenth = max(3, len(footprints) // 10)
    warm = footprints[round(len(footprints) * _WARM_UP_SHARE) :][:tenth]
    return {
        "wall_seconds": round(time.monotonic() - began),
        "hours": round(seconds / 3600, 2),
        "faults": dict(saboteur.injected),
        "events": dict(Counter(event.type for event in events)),
        "discards": dict(Counter(e.reason for e in events if isinstance(e, Discard))),
        "starts_not_closed_once": unclosed(events, before=slots[-1] * SLOT / SAMPLE_RATE),
        "after_warm_up": {key: median(each[key] for each in warm) for key in warm[0]},
        "at_end": {key: median(each[key] for each in footprints[-tenth:]) for key in warm[0]},
        "detection_first": detection(events, slots[:window]),
        "detection_last": detection(events, slots[-window:]),
        "finals_with_restarts": last,
        "subscribers": len(audits),
        "subscribers_wrong": sum(
            audit["seq"] != last or audit["out_of_order"] > 0 or audit["open"] > 0
            for audit in audits
        ),
        "different_transcripts": len({a["digest"] for a in audits if not a["in_gaps"]}),
        "finals_replaced_by_gaps": sum(audit["in_gaps"] for audit in audits),
        "finals_fetched_with_no_start_heard": sum(audit["without_start"] for audit in audits),
    }


def unclosed(events: list[Event], before: float) -> int:
    endings = Counter(event.utterance for event in events if isinstance(event, Final | Discard))
    starts = [event for event in events if isinstance(event, Start) and event.start < before]
    return sum(endings[start.utterance] != 1 for start in starts)


def failures(report: dict[str, Any]) -> list[str]:
    checks = {
        f"{key} grew": value >= report["after_warm_up"][key] * (1 + _ALLOWED_GROWTH)
        for key, value in report["at_end"].items()
    }
    checks |= {
        "speech was missed": report["detection_first"] < 0.9,
        "detection got worse": (
            report["detection_last"] < report["detection_first"] - _ALLOWED_RECALL_LOSS
        ),
        "a start was not closed exactly once": report["starts_not_closed_once"] > 0,
        "a subscriber lost or repeated something": report["subscribers_wrong"] > 0,
        "subscribers disagree": report["different_transcripts"] != 1,
    }
    return [name for name, has_failed in checks.items() if has_failed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--subscribers", type=int, default=100)
    report = soak(**vars(parser.parse_args()))
    report["failures"] = failures(report)
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["failures"]))


if __name__ == "__main__":
    main()
