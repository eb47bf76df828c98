"""`edged status --watch`."""

import json
import os
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from edged.cli.screen import Screen
from edged.errors import EdgedError
from edged.protocol import BoardStatus, Status
from tests.cli.terminal import Terminal
from tests.recordings import samples_of
from tests.rigs.daemon import Daemon, until
from tests.rigs.documents import examples

WATCH = [sys.executable, "-m", "edged", "status", "--watch"]
(REPORT,) = (
    msgspec.json.decode(text, type=Status)
    for text in examples("protocol.md", "json")
    if "uptime_seconds" in text
)


def with_sources(**changes_by_name):
    sources = [replace(REPORT.sources[0], name=n, **c) for n, c in changes_by_name.items()]
    return replace(REPORT, sources=sources)


def shown(answer, width=79, height=24, screen=None):
    lines = (screen or Screen()).lines(answer, width, height)
    return ["".join(text for text, _ in line) for line in lines]


def row(lines, name):
    (line,) = (line for line in lines if line.startswith(f"{name} "))
    return line


def test_each_source_has_its_state_and_a_meter_that_follows_its_level():
    lines = shown(
        with_sources(
            quiet={"level_db": -60.0},
            loud={"level_db": -12.0, "speaking": True, "latency_ms": 541.6},
            off={"level_db": -12.0, "muted": True, "silent": True},
            zeros={"silent": True},
            gone={"state": "unplugged", "detail": "Plug it in.", "muted": True},
        )
    )
    names = ("quiet", "loud", "off", "zeros", "gone")
    states = [row(lines, name).split()[1] for name in names]
    assert states == ["listening", "speaking", "muted", "silent", "unplugged"]
    quiet, loud, off = (row(lines, name).count("■") for name in names[:3])
    assert off == 0 < quiet < loud
    assert "542 ms" in row(lines, "loud") and "Plug it in." in row(lines, "gone")


def test_figures_are_shown_only_where_they_were_given():
    engine = replace(REPORT.engine, planned_mib=2600)
    board = BoardStatus(state="ok", celsius=51.2, watts=7.0)
    lines = shown(replace(REPORT, engine=engine, memory_mib=1300, board=board))
    memory = row(lines, "memory")
    assert "1300 of 2600 MiB" in memory and abs(memory.count("■") - memory.count("·")) <= 1
    assert row(lines, "board").endswith("  51 °C; 7.0 W")
    bare = "\n".join(shown(replace(REPORT, memory_mib=None, board=BoardStatus(state="starting"))))
    assert not any(unit in bare for unit in ("MiB", "°C", " W", "%"))


def test_busy_is_the_share_of_the_last_seconds_of_one_run():
    screen = Screen()

    def after(seconds, busy_seconds, run="a"):
        engine = replace(REPORT.engine, busy_seconds=busy_seconds)
        report = replace(REPORT, run=run, uptime_seconds=seconds, engine=engine)
        return [line.split()[-1] for line in shown(report, screen=screen) if line[:4] == "busy"]

    assert [after(100, 50), after(104, 51), after(112, 51)] == [[], ["25%"], ["0%"]]
    assert after(113, 0, run="b") == []


@pytest.mark.parametrize(("width", "height"), [(0, 1), (9, 3), (30, 10), (49, 16), (200, 60)])
def test_anything_fits_any_size_and_stays_text(width, height):
    report = with_sources(
        **{"台所のマイク" * 9: {}, "x" * 64: {"state": "failed", "detail": "\x1b[2J\n壊" * 200}},
        **{f"mic{number}": {} for number in range(40)},
    )
    for answer in (report, with_sources(), EdgedError("\x1b[2J " * 99)):
        lines = shown(answer, width, height)
        assert len(lines) <= height and max(map(cell_len, lines)) <= width
        assert "".join(lines).isprintable()


def test_among_too_many_sources_a_fault_is_shown_and_long_names_still_differ():
    sources = {f"warehouse-north-loading-bay-{number}": {} for number in range(30)}
    lines = shown(with_sources(**sources, last={"state": "hung", "detail": "Re-plug it."}))
    names = [line.split()[0] for line in lines if "listening" in line]
    assert "hung" in row(lines, "last") and row(lines, "board") and len(set(names)) == len(names)
    assert f"and {30 - len(names)} more" in lines


def test_the_screen_follows_speech_a_resize_and_a_restart():
    with Daemon() as daemon, Terminal(WATCH, daemon.env) as terminal:
        terminal.shows("is not running")
        daemon.start()
        terminal.shows("engine", "ready", "double on cpu")
        daemon.feed(np.tile(samples_of("story"), 2))
        terminal.shows("default", "speaking")
        terminal.shows("latency", "lang")
        terminal.resize(50, 20)
        until(lambda: any(line.endswith("latency") for line in terminal.lines()))
        daemon.kill()
        until(lambda: "waiting" in (text := "".join(terminal.lines())) and "ready" not in text)
        daemon.start()
        terminal.shows("edged", "ready")
        terminal.type("q")
        assert terminal.wait() == 0


def test_a_pipe_gets_a_line_for_each_answer():
    with (
        Daemon() as daemon,
        subprocess.Popen([*WATCH, "--json"], env=daemon.env, stdout=subprocess.PIPE) as watch,
    ):
        try:
            answers = map(json.loads, watch.stdout)
            assert "is not running" in next(answers)["error"]
            run = daemon.start().status().run
            until(lambda: next(answers).get("run") == run)
        finally:
            watch.kill()


def test_a_mistake_in_the_command_ends_it():
    with Terminal([*WATCH, "--connect", "rover"], os.environ) as terminal:
        assert terminal.wait() == 1
        terminal.shows("is not a TCP address")
