"""The words so far of each open utterance, rewritten in place below what has been printed.

Between writes the cursor rests at the start of the captions. So a terminal that rewraps them when
it is resized cannot make us erase a final, or leave half a caption behind.
"""

import logging
import sys
import time
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from edged.cli.text import printable
from edged.client import Discard, Event, Final, Heartbeat, Partial, Start

_MOST_ROWS = 4
# Heartbeats name each open utterance once a second. One that goes unnamed has lost its ending.
_STALE_SECONDS = 3
# The space keeps the cursor off the top left corner, from where tmux saves what is erased.
_ERASE = "\r \x1b[J\r"


@dataclass
class _Caption:
    label: str
    words: Text
    heard_at: float


class Captions:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._open: dict[str, _Caption] = {}
        self._shown: list[Text] = []

    def follow(self, event: Event, label: str) -> None:
        now = time.monotonic()
        if isinstance(event, Start | Partial):
            stable, text = (event.stable, event.text) if isinstance(event, Partial) else ("", "")
            guess = f"{text[len(stable) :]} …" if text else "…"
            words = Text.assemble(printable(stable), (printable(guess), "dim italic"))
            self._open[event.utterance] = _Caption(printable(label), words, now)
        elif isinstance(event, Final | Discard):
            self._open.pop(event.utterance, None)
        elif isinstance(event, Heartbeat):
            for pulse in event.sources.values():
                for utterance in self._open.keys() & pulse.open:
                    self._open[utterance].heard_at = now

    def draw(self) -> None:
        oldest = time.monotonic() - _STALE_SECONDS
        self._open = {name: each for name, each in self._open.items() if each.heard_at > oldest}
        if (rows := self._rows()) == self._shown:
            return
        self._shown = rows
        with self._console.capture() as capture:
            self._console.print(Text("\n").join(rows), end="", soft_wrap=True)
        self._write(_ERASE + capture.get() + "\x1b[A" * (len(rows) - 1) + "\r")

    def erase(self) -> None:
        """Makes way for an ordinary line, until the next `draw`."""
        if self._shown:
            self._shown = []
            self._write(_ERASE)

    def _rows(self) -> list[Text]:
        if not self._open:
            return []
        # The cursor cannot go back to a row that has scrolled away, or return from a wrapped one.
        width, height = (max(size - 1, 1) for size in self._console.size)
        rows_each = min(max(height // len(self._open), 1), _MOST_ROWS)
        rows = []
        for caption in self._open.values():
            label = Text(caption.label)
            if label.cell_len > width // 2:
                label.truncate(max(width // 2 - 2, 1), overflow="ellipsis")
                label.append(": ")
            wrapped = caption.words.wrap(self._console, max(width - label.cell_len, 2))
            first, *rest = list(wrapped)[-rows_each:]
            rows += [label + first, *(Text(" " * label.cell_len) + row for row in rest)]
        return rows[-height:]

    def _write(self, text: str) -> None:
        self._console.file.write(text)
        self._console.file.flush()


class LogAbove(logging.Handler):
    """Writes to standard error, clear of the captions."""

    def __init__(self, captions: Captions) -> None:
        super().__init__()
        self._captions = captions

    def emit(self, record: logging.LogRecord) -> None:
        self._captions.erase()
        print(self.format(record), file=sys.stderr)
