"""`edged status --watch`: asks again and again, and shows each answer.

The screen is curses', which sends only the cells that change, and looks after resizing and Ctrl-Z.
"""

import curses
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from edged import client
from edged.cli.health import describe
from edged.cli.screen import TO_ASCII, Screen, Tone
from edged.cli.text import json_line, on_terminal, printable
from edged.errors import EdgedError

_SCREEN_SECONDS = 0.25
_LINES_SECONDS = 0.5
_COLOURS: dict[Tone, int] = {
    "good": curses.COLOR_GREEN,
    "warning": curses.COLOR_YELLOW,
    "bad": curses.COLOR_RED,
    "active": curses.COLOR_CYAN,
}

_Answers = Iterator[client.Status | EdgedError]


def watch_status(daemon: client.Address, json: bool) -> None:
    if json or not on_terminal():
        return _print_each(_answers(daemon, _LINES_SECONDS), json)
    try:
        curses.setupterm()
    except curses.error:
        raise EdgedError(
            f"This machine does not know the terminal {os.environ['TERM']}. Set TERM=xterm."
        ) from None
    curses.wrapper(_paint_each, _answers(daemon, _SCREEN_SECONDS))


def _answers(daemon: client.Address, pause_seconds: float) -> _Answers:
    # Until a daemon has answered, any other error is a mistake in the command.
    passing: type[EdgedError] = client.UnreachableError
    while True:
        try:
            yield client.status(daemon)
            passing = EdgedError
        except passing as error:
            yield error
        time.sleep(pause_seconds)


def _print_each(answers: _Answers, json: bool) -> None:
    for answer in answers:
        if isinstance(answer, EdgedError):
            print(json_line({"error": str(answer)}) if json else printable(str(answer)), flush=True)
        else:
            print(json_line(answer) if json else describe(answer), flush=True)


def _paint_each(window: curses.window, answers: _Answers) -> None:
    attributes = _attributes()
    stand_ins = {} if window.encoding.lower() == "utf-8" else TO_ASCII
    window.nodelay(True)
    with suppress(curses.error):  # Not every terminal can hide its cursor.
        curses.curs_set(0)
    screen = Screen()
    for answer in answers:
        # Reading keys is also what makes curses take up a new size.
        if ord("q") in iter(window.getch, curses.ERR):
            return
        height, width = window.getmaxyx()
        window.erase()
        # Writing in the last column moves the cursor on, or off the screen.
        for row, line in enumerate(screen.lines(answer, width - 1, height)):
            window.move(row, 0)
            # The C library may take a character to be wider than the layout did.
            with suppress(curses.error):
                for text, tone in line:
                    window.addstr(text.translate(stand_ins), attributes[tone])
        window.refresh()


def _attributes() -> dict[Tone, int]:
    attributes: dict[Tone, int] = dict.fromkeys(_COLOURS, curses.A_NORMAL)
    if curses.has_colors():
        curses.use_default_colors()
        for pair, (tone, colour) in enumerate(_COLOURS.items(), 1):
            curses.init_pair(pair, -1 if os.environ.get("NO_COLOR") else colour, -1)
            attributes[tone] = curses.color_pair(pair)
    return attributes | {"plain": curses.A_NORMAL, "strong": curses.A_BOLD, "faint": curses.A_DIM}
