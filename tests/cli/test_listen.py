"""`edged listen`, on a terminal and in a pipe."""

import io
import subprocess
import sys

import pyte
from rich.console import Console

from edged.cli import captions
from edged.client import Discard, Heartbeat, Partial
from edged.protocol import Pulse
from tests.cli.terminal import Terminal, lines_of
from tests.recordings import samples_of
from tests.rigs.daemon import Daemon, silence, until

LISTEN = [sys.executable, "-m", "edged", "listen", "--since", "1h"]
ORIGIN = {"host": "rover", "run": "1", "source": "hall"}


class Display:
    """Captions below a line that they must leave alone."""

    def __init__(self, columns, rows):
        self.screen = pyte.Screen(columns, rows)
        self.screen.set_mode(pyte.modes.LNM)
        self._stream = pyte.Stream(self.screen)
        self._stream.feed("earlier\n")
        self._file = io.StringIO()
        console = Console(
            file=self._file, width=columns, height=rows, force_terminal=True, color_system="256"
        )
        self.captions = captions.Captions(console)

    def after(self, event=None, label=""):
        if event:
            self.captions.follow(event, label)
        start = self._file.tell()
        self.captions.draw()
        self._stream.feed(self._file.getvalue()[start:])
        return lines_of(self.screen)


def partial(text, stable="", utterance="a"):
    return Partial(**ORIGIN, utterance=utterance, text=text, stable=stable, language="en")


def test_a_partial_replaces_the_last_and_its_unsettled_end_looks_different():
    display = Display(20, 10)
    assert len(display.after(partial("open the front door and the back"))) == 3
    assert display.after(partial("open it", "open")) == ["earlier", "open it …"]
    row = display.screen.buffer[1]
    assert [row[column].italics for column in (3, 5)] == [False, True]
    assert display.after(Discard(**ORIGIN, utterance="a", reason="no_speech")) == ["earlier"]


def test_sources_share_the_screen_and_a_long_one_shows_its_end():
    display = Display(30, 12)
    display.after(partial("今日は良い天気です" * 30 + "終"), "hall: ")
    lines = display.after(partial("[bold]\x1b[2Jhi", utterance="b"), "x" * 64 + ": ")
    assert lines[0] == "earlier" and lines[1].startswith("hall: ") and "終" in "".join(lines[3:5])
    assert lines[5:] == ["xxxxxxxxxxx…: [bold]\ufffd[2Jhi …"]
    assert display.after(Discard(**ORIGIN, utterance="a", reason="engine"))[1:] == lines[5:]


def test_more_captions_than_rows_leave_nothing_behind():
    display = Display(20, 4)
    for name in "abcdefg":
        display.after(partial("word " * 20, utterance=name), f"{name}: ")
    for name in "abcdefg":
        lines = display.after(Discard(**ORIGIN, utterance=name, reason="engine"))
    assert lines == ["earlier"]


def test_a_caption_goes_once_heartbeats_stop_naming_it(monkeypatch):
    now = 0
    monkeypatch.setattr(captions.time, "monotonic", lambda: now)
    display = Display(20, 10)
    display.after(partial("kept"))
    display.after(partial("lost", utterance="b"))
    now = 60
    pulses = {"hall": Pulse("listening", 0, ("a",))}
    heartbeat = Heartbeat(**ORIGIN, state="ready", epoch="e", sources=pulses)
    assert display.after(heartbeat) == ["earlier", "kept …"]
    now = 120
    assert display.after() == ["earlier"]


def test_a_terminal_sees_the_words_so_far_and_a_pipe_only_finals():
    with Daemon(partial_share=1) as daemon:
        daemon.start().behave(text="so far")
        with (
            Terminal(LISTEN, daemon.env) as terminal,
            subprocess.Popen(LISTEN, env=daemon.env, stdout=subprocess.PIPE) as piped,
        ):
            try:
                daemon.say("stop")
                until(lambda: terminal.lines() == ["so far"])
                assert piped.stdout.readline() == b"so far\n"
                daemon.feed(samples_of("story")[:48000])
                until(lambda: terminal.lines() == ["so far", "so far …"])
                daemon.behave(text="all")
                daemon.feed(samples_of("story")[48000:], silence(1))
                until(lambda: terminal.lines() == ["so far", "all"])
                assert piped.stdout.readline() == b"all\n"
                daemon.feed(samples_of("story")[:48000])
                terminal.shows("…")
                terminal.type("\x03")
                assert (terminal.wait(), terminal.lines()) == (130, ["so far", "all"])
            finally:
                piped.kill()
