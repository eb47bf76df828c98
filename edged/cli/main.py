"""The list of commands, and the one place where an error becomes a line and an exit status."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from edged.cli.text import print_error
from edged.errors import EdgedError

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


def _app(arguments: list[str]) -> typer.Typer:
    """Importing is most of a quick command's time, so one that is named is loaded alone."""
    app = typer.Typer(
        callback=edged, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for name in _MODULES.keys() & arguments[:1] or _MODULES:
        app.command()(getattr(import_module(f"edged.cli.{_MODULES[name]}"), name))
    return app


def main() -> None:
    try:
        _app(sys.argv[1:])(prog_name="edged")
    except EdgedError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        print_error(f"{error.strerror or error}{where}. Put that right, and try again.")
        sys.exit(1)
