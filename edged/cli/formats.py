"""How `edged transcribe` writes its finals."""

import html

from edged.cli.cues import Cue, Subtitler
from edged.cli.text import json_line, printable
from edged.protocol import Final

# SRT has no escapes, and players obey <tags> and {\codes}. These are their full-width twins.
_SRT_MARKUP = {ord(character): ord(character) + 0xFEE0 for character in "<>{}\\"}


class Writer:
    def __init__(self, form: str, with_source: bool = False) -> None:
        self._form = form
        self._with_source = with_source
        self._subtitler = Subtitler()
        self.header = "WEBVTT\n\n" if form == "vtt" else ""

    def render(self, final: Final) -> str:
        """Whole lines."""
        if self._form == "json":
            return f"{json_line(final)}\n"
        if self._form == "text":
            text = f"{final.source}: {final.text}" if self._with_source else final.text
            return f"{printable(text)}\n"
        return "".join(map(_srt if self._form == "srt" else _vtt, self._subtitler.cues(final)))


def _srt(cue: Cue) -> str:
    text = "\n".join(cue.lines).translate(_SRT_MARKUP)
    return f"{cue.number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{text}\n\n"


def _vtt(cue: Cue) -> str:
    text = html.escape("\n".join(cue.lines), quote=False)
    return f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{text}\n\n"


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"
