"""Lays out the screen of `edged status --watch`. No I/O and no clock. Widths are in cells."""

import textwrap
from collections import deque
from typing import Literal

from rich.cells import cell_len, set_cell_size

from edged.board.summary import summary
from edged.cli.health import SILENT, describe_engine, describe_host
from edged.cli.text import printable
from edged.errors import EdgedError
from edged.protocol import SourceStatus, Status

Tone = Literal["plain", "strong", "faint", "good", "active", "warning", "bad"]
Span = tuple[str, Tone]
Line = list[Span]

TO_ASCII = str.maketrans("■·…°", "#.~ ")

# Any other state is a fault.
_TONES: dict[str, Tone] = {
    "ready": "good",
    "listening": "good",
    "recording": "good",
    "ok": "good",
    "speaking": "active",
    "starting": "warning",
    "muted": "warning",
    "silent": "warning",
    "ended": "faint",
    "absent": "faint",
}
_STATE_CELLS = len("restarting  ")
_QUIETEST_DB = -70
_TOO_LOUD_DB = -3
_FEWEST_METER_CELLS, _MOST_METER_CELLS = 10, 40
_MOST_DETAIL_LINES = 3
# From the right, these are left out where the meter would have too little room.
_HEADINGS = ("  dB", "  latency", "  finals", "  gaps", "  lang")
_BUSY_SECONDS = 10


class Screen:
    def __init__(self) -> None:
        self._recent: deque[Status] = deque()

    def lines(self, answer: Status | EdgedError, width: int, height: int) -> list[Line]:
        lines: list[Line]
        if isinstance(answer, EdgedError):
            lines = [[("edged  ", "strong"), ("waiting for the daemon", "bad")], []]
            text = textwrap.wrap(printable(str(answer)), max(width, 1))
            lines += [[(part, "plain")] for part in text]
        else:
            lines = _Layout(answer, width).lines(height, self._busy_share(answer))
        return [_clipped(line, width) for line in lines[:height]]

    def _busy_share(self, report: Status) -> float | None:
        """Of the engine's last few seconds. None until a second has been watched."""
        recent = self._recent
        recent.append(report)
        since = report.uptime_seconds - _BUSY_SECONDS
        while recent[0].run != report.run or recent[0].uptime_seconds < since:
            recent.popleft()
        seconds = report.uptime_seconds - recent[0].uptime_seconds
        busy_seconds = report.engine.busy_seconds - recent[0].engine.busy_seconds
        return min(1, busy_seconds / seconds) if seconds >= 1 else None


class _Layout:
    """Every row is a name, a state, and then a meter or some words."""

    def __init__(self, report: Status, width: int) -> None:
        self._report = report
        longest = max((cell_len(source.name) for source in report.sources), default=0)
        self._name_cells = max(len("history"), min(longest, width // 4))
        self._indent = self._name_cells + 2 + _STATE_CELLS
        self._room = max(width - self._indent, 1)
        self._headings = list(_HEADINGS)
        while self._headings and self._spare_cells() < _FEWEST_METER_CELLS:
            self._headings.pop()
        self._meter_cells = min(self._spare_cells(), _MOST_METER_CELLS)

    def lines(self, height: int, busy_share: float | None) -> list[Line]:
        report = self._report
        top = [*self._worded("edged", report.state, describe_host(report)), []]
        bottom = [[], *self._worded("engine", report.engine.state, describe_engine(report.engine))]
        if busy_share is not None:
            bottom += self._gauge("busy", busy_share, f"{busy_share:.0%}")
        if (used := report.memory_mib) and (planned := report.engine.planned_mib):
            bottom += self._gauge("memory", used / planned, f"{used} of {planned} MiB planned")
        bottom += self._worded("history", report.history.state, report.history.detail)
        bottom += self._worded("board", report.board.state, summary(report.board))
        return top + self._sources(max(height - len(top) - len(bottom), 3)) + bottom

    def _spare_cells(self) -> int:
        return self._room - len("".join(self._headings))

    def _sources(self, rows: int) -> list[Line]:
        sources = self._report.sources
        if not sources:
            return [[("No microphone is set.", "faint")]]
        heading = "source".ljust(self._indent) + "level".ljust(self._meter_cells)
        lines: list[Line] = [[(heading + "".join(self._headings), "faint")]]
        for most_lines in (_MOST_DETAIL_LINES, 1):
            listed = [line for source in sources for line in self._source(source, most_lines)]
            if len(listed) < rows:
                return lines + listed
        # A fault must not be among those that are left out.
        shown = sorted(sources, key=lambda source: _state(source) in _TONES)[: rows - 2]
        lines += [self._source(source, 1)[0] for source in shown]
        return [*lines, [(f"and {len(sources) - len(shown)} more", "faint")]]

    def _source(self, source: SourceStatus, most_lines: int) -> list[Line]:
        state = _state(source)
        if detail := SILENT.removeprefix("silent: ") if state == "silent" else source.detail:
            return self._worded(source.name, state, detail, most_lines)
        is_heard = state in ("listening", "speaking")
        share = 1 - source.level_db / _QUIETEST_DB if is_heard else 0
        figures = (
            str(round(source.level_db)) if is_heard else "-",
            "-" if source.latency_ms is None else f"{source.latency_ms:.0f} ms",
            str(source.seq),
            str(source.gaps),
            printable(source.language or "-"),
        )
        pairs = zip(figures, self._headings, strict=False)
        text = "".join(f" {figure}".rjust(len(heading)) for figure, heading in pairs)
        tone = "bad" if source.level_db > _TOO_LOUD_DB else _TONES.get(state, "plain")
        meter = _meter(share, self._meter_cells, tone)
        return [[*self._label(source.name, state), *meter, (text, "plain")]]

    def _gauge(self, name: str, share: float, text: str) -> list[Line]:
        """Its meter lines up with the sources', and gives way to its text."""
        cells = min(self._meter_cells, self._room - len("  99999 of 99999 MiB planned"))
        meter = _meter(share, cells, "bad" if share > 1 else "good")
        shown = [*meter, ("  ", "plain")] if cells >= _FEWEST_METER_CELLS else []
        return [[*self._label(name, ""), *shown, (text, "plain")]]

    def _worded(
        self, name: str, state: str, text: str, most_lines: int = _MOST_DETAIL_LINES
    ) -> list[Line]:
        parts = textwrap.wrap(printable(text), self._room, max_lines=most_lines, placeholder="…")
        tone: Tone = "faint" if _TONES.get(state) == "faint" else "plain"
        first, *rest = parts or [""]
        margin = " " * self._indent
        return [[*self._label(name, state), (first, tone)], *([(margin + p, tone)] for p in rest)]

    def _label(self, name: str, state: str) -> Line:
        return [
            (_padded(printable(name), self._name_cells) + "  ", "strong"),
            (printable(state).ljust(_STATE_CELLS), _TONES.get(state, "bad")),
        ]


def _state(source: SourceStatus) -> str:
    if source.state != "listening":
        return source.state
    flags = {"muted": source.muted, "silent": source.silent, "speaking": source.speaking}
    return next((name for name, is_set in flags.items() if is_set), source.state)


def _meter(share: float, cells: int, tone: Tone) -> Line:
    lit = round(cells * min(max(share, 0), 1))
    return [("■" * lit, tone), ("·" * (cells - lit), "faint")]


def _padded(name: str, cells: int) -> str:
    """A long name loses its middle, since similar names tend to differ at one end."""
    if cell_len(name) > cells:
        tail = set_cell_size(name[::-1], cells // 2)[::-1].lstrip()
        name = f"{set_cell_size(name, cells - cells // 2 - 1).rstrip()}…{tail}"
    return set_cell_size(name, cells)


def _clipped(line: Line, width: int) -> Line:
    clipped = []
    for text, tone in line:
        cells = min(cell_len(text), width)
        clipped.append((set_cell_size(text, cells), tone))
        width -= cells
    return clipped
