"""How `edged transcribe` writes a final."""

import html
import textwrap

from edged.cli.text import json_line, printable
from edged.protocol import Final

VTT_HEADER = "WEBVTT\n"

_CUE_COLUMNS = 42
# SRT has no escapes, and players obey <tags> and {\codes}. These are their full-width twins.
_SRT_MARKUP = {ord(character): ord(character) + 0xFEE0 for character in "<>{}\\"}


def render(final: Final, form: str, with_source: bool = False) -> str:
    text = printable(final.text)
    if form == "json":
        return json_line(final)
    if form == "text":
        return f"{printable(final.source)}: {text}" if with_source else text
    lines = textwrap.fill(text, _CUE_COLUMNS, break_on_hyphens=False)
    if form == "srt":
        times = f"{_clock(final.start, ',')} --> {_clock(final.end, ',')}"
        return f"{final.seq}\n{times}\n{lines.translate(_SRT_MARKUP)}\n"
    times = f"{_clock(final.start, '.')} --> {_clock(final.end, '.')}"
    return f"{times}\n{html.escape(lines, quote=False)}\n"


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"
