"""`edged status`: health at a glance."""

from typing import Annotated

import typer

from edged import client
from edged.cli import options
from edged.cli.connection import address
from edged.cli.health import describe
from edged.cli.text import json_line

Watch = Annotated[
    bool,
    typer.Option("--watch", help="Keep it up to date, with level meters. q or Ctrl-C ends it."),
]


def status(
    config: options.Config = None,
    watch: Watch = False,
    json: options.Json = False,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
) -> None:
    """Show the daemon's health. The exit status is 0 only when it is ready."""
    daemon = address(config, connect, server_key, key_file)
    if watch:
        from edged.cli.watch import watch_status

        return watch_status(daemon, json)
    report = client.status(daemon)
    print(json_line(report) if json else describe(report))
    raise typer.Exit(0 if report.state == "ready" else 1)
