"""The entry point, and the one place where an error becomes a line and an exit status."""

import gc
import io
import sys

from edged.errors import EdgedError


def main() -> None:
    # What imports make is never garbage. Searching it, meanwhile and again at exit, would take a
    # fifth of the time of `edged status`.
    gc.disable()
    from edged.cli.app import load_app
    from edged.cli.text import print_error

    app = load_app(sys.argv[1:])
    gc.freeze()
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Speech comes in any script, whatever the locale can spell.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        app(prog_name="edged")
    except EdgedError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        print_error(f"{error.strerror or error}{where}. Put that right, and try again.")
        sys.exit(1)
