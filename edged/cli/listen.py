"""`edged listen`: prints live transcripts."""

import re
import signal
import sys
from typing import Annotated

import typer

from edged import client
from edged.cli import options
from edged.cli.connection import addresses
from edged.cli.logs import start_logging
from edged.cli.text import json_line, on_terminal, printable
from edged.config import DEFAULT_SOURCE
from edged.errors import EdgedError

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_REDRAW_SECONDS = 0.5

Since = Annotated[
    str,
    typer.Option(
        "--since", metavar="AGE", help="Begin with the finals of the last 90s, 10m or 2h."
    ),
]


def listen(
    config: options.Config = None,
    since: Since = "0s",
    json: options.Json = False,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
) -> None:
    """Print what is said; on a terminal, while it is being said. With --json, every event."""
    daemons = addresses(config, connect, server_key, key_file)
    with client.subscribe(*daemons, since_seconds=_seconds(since)) as events:
        for daemon in daemons:
            try:
                client.status(daemon)
            except client.UnreachableError as error:
                print(f"{printable(str(error))} Waiting.", file=sys.stderr)
        if on_terminal() and not json:
            return _caption(events, len(daemons) > 1)
        start_logging()
        for event in events:
            if json:
                print(json_line(event), flush=True)
            elif isinstance(event, client.Final | client.Gap):
                _print(event, len(daemons) > 1)


def _caption(events: client.Subscription, with_host: bool) -> None:
    from rich.console import Console

    from edged.cli.captions import Captions, LogAbove

    captions = Captions(Console())
    start_logging(LogAbove(captions))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while True:
            if event := events.receive(_REDRAW_SECONDS):
                captions.follow(event, _label(event, with_host))
            if isinstance(event, client.Final | client.Gap):
                captions.erase()
                _print(event, with_host)
            captions.draw()
    finally:
        captions.erase()


def _print(event: client.Final | client.Gap, with_host: bool) -> None:
    if isinstance(event, client.Final):
        print(printable(_label(event, with_host) + event.text), flush=True)
    else:
        print(printable(_label(event, with_host) + _loss(event)), file=sys.stderr)


def _seconds(age: str) -> float:
    parts = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd]?)", age)
    if not parts:
        raise EdgedError(f"--since cannot read {age!r}. Write an age such as 90s, 10m, 2h or 1d.")
    return float(parts[1]) * _UNIT_SECONDS[parts[2]]


def _label(event: client.Event, with_host: bool) -> str:
    if with_host:
        return f"{event.host}/{event.source}: "
    return "" if event.source == DEFAULT_SOURCE else f"{event.source}: "


def _loss(gap: client.Gap) -> str:
    if gap.start is not None and gap.end is not None:
        return f"[{gap.end - gap.start:.2f} s of audio lost: {gap.reason}]"
    if gap.first_seq is not None:
        return f"[finals {gap.first_seq} to {gap.last_seq} lost: {gap.reason}]"
    return f"[speech may have been missed: {gap.reason}]"
