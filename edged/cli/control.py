"""`edged mute`, `unmute`, `talk` and `vocabulary`: changes to a running daemon."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edged.cli import options
from edged.cli.connection import address
from edged.cli.text import json_line, print_error, printable
from edged.client import control
from edged.config import read_text, split_lists
from edged.errors import EdgedError
from edged.protocol import Muted, Vocabulary

_LONGEST_TALK_SECONDS = 24 * 3600

Source = Annotated[
    str | None, typer.Argument(metavar="[SOURCE]", help="A source's name. By default, all.")
]
TalkSource = Annotated[
    str | None,
    typer.Argument(
        metavar="[SOURCE]", help="By default the push_to_talk sources, or all if there are none."
    ),
]
Seconds = Annotated[
    float | None, typer.Option("--seconds", metavar="N", help="Hold this long, not until Enter.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TERMS", help="Replace the list. Comma-separated, repeatable."),
]
Add = Annotated[list[str] | None, typer.Option("--add", metavar="TERMS", help="Add these.")]
Remove = Annotated[
    list[str] | None, typer.Option("--remove", metavar="TERMS", help="Remove these.")
]
File = Annotated[
    Path | None,
    typer.Option("--file", metavar="FILE", help="Replace the list with a file's, one term a line."),
]
Clear = Annotated[bool, typer.Option("--clear", help="Empty the list.")]


def mute(
    source: Source = None,
    config: options.Config = None,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
    as_json: options.Json = False,
) -> None:
    """Stop listening until `edged unmute`, across restarts too."""
    _show_muted(control.mute(source, address(config, connect, server_key, key_file)), as_json)


def unmute(
    source: Source = None,
    config: options.Config = None,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
    as_json: options.Json = False,
) -> None:
    """Listen again."""
    _show_muted(control.unmute(source, address(config, connect, server_key, key_file)), as_json)


def talk(
    source: TalkSource = None,
    seconds: Seconds = None,
    config: options.Config = None,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
) -> None:
    """Push to talk: hear a muted or push_to_talk source until Enter."""
    if seconds is not None and not 0 < seconds <= _LONGEST_TALK_SECONDS:
        raise EdgedError(f"--seconds is out of range. Give over 0, up to {_LONGEST_TALK_SECONDS}.")
    daemon = address(config, connect, server_key, key_file)
    with control.push_to_talk(source, daemon) as held, suppress(KeyboardInterrupt):
        until = f" for {seconds:g} s." if seconds else ". Press Enter to stop."
        print(printable(f"Listening to {', '.join(held.sources)}{until}"), flush=True)
        if seconds:
            time.sleep(seconds)
        elif sys.stdin:
            sys.stdin.buffer.readline()


def vocabulary(
    replacement: Set = None,
    add: Add = None,
    remove: Remove = None,
    file: File = None,
    clear: Clear = False,
    config: options.Config = None,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
    as_json: options.Json = False,
) -> None:
    """Show or change the names and terms that decoding favours."""
    daemon = address(config, connect, server_key, key_file)
    terms = None
    if replacement or file or clear:
        terms = split_lists(replacement) + (read_text(file).splitlines() if file else [])
    if terms is not None or add or remove:
        reply = control.set_vocabulary(
            terms, daemon, add=split_lists(add), remove=split_lists(remove)
        )
    else:
        reply = control.get_vocabulary(daemon)
    _show(reply, reply.terms, as_json)


def _show_muted(reply: Muted, as_json: bool) -> None:
    names = ", ".join(reply.sources)
    _show(reply, (f"Muted: {names}" if names else "No source is muted.",), as_json)


def _show(reply: Muted | Vocabulary, lines: tuple[str, ...], as_json: bool) -> None:
    for line in [json_line(reply)] if as_json else map(printable, lines):
        print(line)
    if reply.warning:
        print_error(reply.warning)
