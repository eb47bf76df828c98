"""What systemd is told: readiness, a status line, the watchdog's beat and journal fields."""

import logging
import os
import sys

from edged.errors import EdgedError

_EXTENSION_MICROSECONDS = 60_000_000


class Service:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        self._notify = None
        self._line = ""
        if os.environ.get("NOTIFY_SOCKET"):
            try:
                from systemd.daemon import notify
            except ImportError:
                raise EdgedError(
                    "Running under systemd needs systemd-python. Install edged[systemd]."
                ) from None
            self._notify = notify

    def beat(self, is_starting: bool) -> None:
        """A first start may build the engine, which takes as long as it takes."""
        extension = f"\nEXTEND_TIMEOUT_USEC={_EXTENSION_MICROSECONDS}" if is_starting else ""
        self._send(f"WATCHDOG=1{extension}")

    def describe(self, line: str) -> None:
        if line != self._line:
            self._line = line
            self._send(f"STATUS={' '.join(line.split())}")

    def ready(self) -> None:
        self._send("READY=1")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, message: str) -> None:
        if self._notify:
            self._notify(message)


def journal_handler() -> logging.Handler | None:
    """A handler that keeps each record's fields, where standard error leads to the journal."""
    stream = os.fstat(sys.stderr.fileno())
    if os.environ.get("JOURNAL_STREAM") != f"{stream.st_dev}:{stream.st_ino}":
        return None
    try:
        from systemd.journal import JournalHandler
    except ImportError:
        return None
    handler: logging.Handler = JournalHandler(SYSLOG_IDENTIFIER="edged")
    return handler
