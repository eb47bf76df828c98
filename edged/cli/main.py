"""The list of commands, and the one place where an error becomes a line and an exit status."""

import sys

import typer

from edged.cli.bench import bench
from edged.cli.build import build
from edged.cli.devices import devices
from edged.cli.doctor import doctor
from edged.cli.keys import keys
from edged.cli.listen import listen
from edged.cli.run import run
from edged.cli.status import status
from edged.cli.text import print_error
from edged.cli.transcribe import transcribe
from edged.errors import EdgedError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run)
app.command()(listen)
app.command()(status)
app.command()(transcribe)
app.command()(build)
app.command()(devices)
app.command()(doctor)
app.command()(bench)
app.command()(keys)


@app.callback()
def edged() -> None:
    """Live Whisper speech-to-text, published over ZeroMQ."""


def main() -> None:
    try:
        app(prog_name="edged")
    except EdgedError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        print_error(f"{error.strerror or error}{where}. Put that right, and try again.")
        sys.exit(1)
