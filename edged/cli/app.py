"""The list of commands."""

from importlib import import_module
from typing import Annotated

import typer

# Each command is the function of that name, in this module of edged.cli.
_MODULES = {
    "run": "run",
    "listen": "listen",
    "status": "status",
    "transcribe": "transcribe",
    "mute": "control",
    "unmute": "control",
    "talk": "control",
    "vocabulary": "control",
    "build": "build",
    "devices": "devices",
    "doctor": "doctor",
    "bench": "bench",
    "keys": "keys",
    "config": "config",
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("edged", version("edged"))
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
]


def edged(version: Version = False) -> None:
    """Live Whisper speech-to-text, published over ZeroMQ."""


def load_app(arguments: list[str]) -> typer.Typer:
    """Importing is most of a quick command's time, so one that is named is loaded alone."""
    app = typer.Typer(
        callback=edged, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for name in _MODULES.keys() & arguments[:1] or _MODULES:
        app.command()(getattr(import_module(f"edged.cli.{_MODULES[name]}"), name))
    return app
