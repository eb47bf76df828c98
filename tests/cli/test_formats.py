import json
import unicodedata

import av
import pytest

from edged.cli.formats import Writer
from edged.protocol import Final

HOSTILE = (
    "a\x1b]0;title\x07\x9b2J\u202e b\n\n2\n00:00:01,000 --> 00:00:02,000\n<b>c</b> {\\an8} & 门"
)


def final(text, source="talk.wav"):
    return Final(
        host="h",
        run="r",
        source=source,
        utterance="u",
        language="en",
        confidence=1,
        text=text,
        start=3661.5,
        end=3662.9996,
        epoch="e",
        seq=1,
    )


@pytest.mark.parametrize("form", ["text", "json", "srt", "vtt"])
def test_nothing_written_can_command_a_terminal(form):
    written = Writer(form, with_source=True).render(final(HOSTILE, source="\x1b[2J\udcff.wav"))
    assert not [c for c in written if c != "\n" and unicodedata.category(c).startswith("C")]
    assert "门" in written


def test_json_is_exact():
    assert json.loads(Writer("json").render(final(HOSTILE)))["text"] == HOSTILE


@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_a_player_sees_one_cue_and_no_markup(tmp_path, form):
    writer = Writer(form)
    path = tmp_path / f"talk.{form}"
    path.write_text(writer.header + writer.render(final(HOSTILE)))
    with av.open(str(path)) as container:
        (packet,) = [packet for packet in container.demux() if packet.size]
        assert (packet.pts, packet.duration) == (3661500, 1500)
        assert b"<" not in bytes(packet) and (form == "vtt" or b"{" not in bytes(packet))
