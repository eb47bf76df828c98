"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column

from edged.audio.files import stated_seconds
from edged.cli.text import printable
from edged.protocol import Final

_LONG_SECONDS = 30
_NAME_COLUMNS = 32


class Bar:
    """How far the finals have come through all of some files."""

    def __init__(self, paths: Sequence[str]) -> None:
        console = Console(stderr=True, force_terminal=sys.stderr.isatty())
        measured = paths if console.is_interactive else ()
        edges = [0.0, *accumulate(map(stated_seconds, measured))]
        self._seconds_before = dict(zip(measured, edges, strict=False))
        self._is_long = edges[-1] > _LONG_SECONDS
        name = Column(max_width=_NAME_COLUMNS, no_wrap=True)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False, table_column=name),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            # rich would send the transcript to standard error.
            redirect_stdout=False,
        )
        self._task = self._progress.add_task(_label(paths[0]) if paths else "", total=edges[-1])

    def shown(self) -> AbstractContextManager[object]:
        return self._progress if self._is_long else nullcontext()

    def reach(self, final: Final) -> None:
        if (before := self._seconds_before.get(final.source)) is not None:
            done = before + final.end
            self._progress.update(self._task, completed=done, description=_label(final.source))

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """For writing to the same terminal."""
        if was_shown := self._progress.live.is_started:
            self._progress.stop()
        yield
        if was_shown:
            self._progress.start()


def _label(path: str) -> str:
    return printable(Path(path).name)
