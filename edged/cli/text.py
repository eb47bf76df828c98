"""Keeps text from outside (speech, device names, file names) from acting on a terminal."""

import json
import os
import re
import sys

import msgspec

# Controls, line separators, bidirectional overrides, and the bytes of a name that is not UTF-8.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` as one line that a terminal will show and not obey."""
    return _ACTIVE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def json_line(value: object) -> str:
    """Exact, and as safe to show as `printable`."""
    line = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def on_terminal() -> bool:
    """Whether standard output can be rewritten in place."""
    return sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb"


def print_error(error: object) -> None:
    print(f"edged: {printable(str(error))}", file=sys.stderr)
