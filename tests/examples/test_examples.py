"""Each example, in a process of its own, against a daemon with the real engine."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from edged.client import Final
from edged.keys import create_key_file
from tests.recordings import TEXTS, words
from tests.rigs.daemon import ROOT, Daemon, free_ports, take, until
from tests.rigs.documents import examples

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    return tmp_path_factory.mktemp("office")


@pytest.fixture(scope="module")
def fleet(state_dir, office):
    """The manual's two boards, on loopback. The gate's engine is the double."""
    collector = create_key_file(office / "collector.key")
    listing, boards = examples("examples.md", "toml")[-1], {}
    with ExitStack() as stack:
        for name, engines in (("rover", state_dir), ("gate", None)):
            board = boards[name] = stack.enter_context(Daemon(engines, partials=False))
            url, key = f"tcp://127.0.0.1:{free_ports()}", create_key_file(board.folder / "key")
            board.configure(tcp=url, key_file="key", subscriber_keys=[collector.public])
            board.start()
            listing = listing.replace(f"tcp://{name}:5750", url)
            listing = listing.replace(f"{name.upper()}_KEY", key.public)
        (office / "fleet.toml").write_text(listing)
        yield boards


@contextmanager
def running(command, board, output):
    """Gives a function that returns the whole lines printed so far."""
    with output.open("w") as file, subprocess.Popen(command, env=board.env, stdout=file) as child:

        def lines():
            assert child.poll() is None
            return output.read_text().split("\n")[:-1]

        try:
            yield lines
        finally:
            child.kill()


def say_until(board, name, condition):
    """An example does not tell when it has connected, so it is told again."""
    events = board.join()

    def heard():
        board.say(name)
        take(events, Final)
        return condition()

    return until(heard)


def in_python(folder):
    return [sys.executable, EXAMPLES / "subscriber.py"]


def in_c(folder):
    program = folder / "subscriber"
    build = ["cc", "-Wall", "-Wextra", "-Werror", EXAMPLES / "subscriber.c", "-o", program]
    subprocess.run([*build, "-lzmq", "-lcjson"], check=True)
    return [program]


@pytest.mark.parametrize("written", [in_python, in_c])
def test_a_plain_subscriber_prints_finals(fleet, written, tmp_path):
    rover = fleet["rover"]
    command = [*written(tmp_path), f"ipc://{rover.runtime}/events"]
    with running(command, rover, tmp_path / "out") as lines:
        assert words(say_until(rover, "door", lines)[0]) == ["default", *words(TEXTS["door"])]


def test_a_voice_command_starts_a_task_and_another_cancels_it(fleet, tmp_path):
    rover = fleet["rover"]
    command = [sys.executable, EXAMPLES / "voice_commands.py"]
    with running(command, rover, tmp_path / "out") as lines:
        assert say_until(rover, "door", lines)[0] == "door opening"
        rover.say("stop")
        until(lambda: lines()[-1] == "door stopped")


def test_one_collector_hears_every_board_over_curve(fleet, office):
    command = [sys.executable, EXAMPLES / "collector.py", office / "fleet.toml"]
    with running(command, fleet["rover"], office / "heard.jsonl") as lines:

        def texts_from(board):
            run = board.status().run
            return [event["text"] for event in map(json.loads, lines()) if event["run"] == run]

        rover, gate = fleet["rover"], fleet["gate"]
        say_until(gate, "stop", lambda: texts_from(gate))
        say_until(
            rover, "weather", lambda: words(TEXTS["weather"]) in map(words, texts_from(rover))
        )
