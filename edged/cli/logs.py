"""Where log lines go."""

import logging

from edged.cli.text import printable


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)


def start_logging(handler: logging.Handler | None = None) -> None:
    """To standard error, unless given a handler."""
    handler = handler or logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("edged").setLevel(logging.INFO)
