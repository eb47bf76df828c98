"""The list of commands, and the one place where an error becomes a line and an exit status."""

import sys

import typer

from edged.cli.build import build
from edged.cli.text import printable
from edged.errors import EdgedError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(build)


@app.callback()
def edged() -> None:
    """Live Whisper speech-to-text, published over ZeroMQ."""


def main() -> None:
    try:
        app(prog_name="edged")
    except EdgedError as error:
        sys.exit(f"edged: {printable(str(error))}")
