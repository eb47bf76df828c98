"""`edged status`: health at a glance."""

import time
from datetime import timedelta
from typing import Annotated

import typer

from edged import client
from edged.board.summary import summary
from edged.cli import options
from edged.cli.connection import address
from edged.cli.text import json_line, printable
from edged.protocol import EngineStatus, SourceStatus, Status

_WATCH_SECONDS = 0.5

Watch = Annotated[bool, typer.Option("--watch", help="Keep it up to date.")]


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
        _watch(daemon, json)
    report = client.status(daemon)
    print(json_line(report) if json else describe(report))
    raise typer.Exit(0 if report.state == "ready" else 1)


def describe(report: Status) -> str:
    uptime = timedelta(seconds=round(report.uptime_seconds))
    rows = [
        ("edged", report.state, f"on {report.host}, up {uptime}"),
        ("engine", report.engine.state, _engine(report.engine)),
        *((source.name, source.state, _source(source)) for source in report.sources),
        ("history", report.history.state, report.history.detail),
        ("board", report.board.state, summary(report.board)),
    ]
    width = max(len(name) for name, _, _ in rows)
    return "\n".join(
        printable(f"{name:<{width}}  {state:<10}  {detail}".rstrip())
        for name, state, detail in rows
    )


def _engine(engine: EngineStatus) -> str:
    counts = {"restarts": engine.restarts, "utterances lost": engine.dropped_finals}
    parts = [engine.detail or f"{engine.model} on {engine.backend} ({engine.kernels} kernels)"]
    if engine.backlog_seconds:
        parts.append(f"{engine.backlog_seconds:.0f} s waiting")
    return "; ".join(parts + [f"{name}: {count}" for name, count in counts.items() if count])


def _source(source: SourceStatus) -> str:
    parts = [source.detail or source.device or source.input]
    if source.silent:
        parts.append("silent: only zeros arrive, so check that it is not muted")
    elif source.state == "listening":
        parts.append(f"{source.level_db:.0f} dB")
    counts = {"finals": source.seq, "gaps": source.gaps}
    return "; ".join(parts + [f"{name}: {count}" for name, count in counts.items() if count])


def _watch(daemon: client.Address, json: bool) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as screen:
        while True:
            try:
                report = client.status(daemon)
                text = json_line(report) if json else describe(report)
            except client.UnreachableError as error:
                text = json_line({"error": str(error)}) if json else printable(str(error))
            if screen.console.is_terminal:
                screen.update(Text(text), refresh=True)
            else:
                print(text, flush=True)
            time.sleep(_WATCH_SECONDS)
