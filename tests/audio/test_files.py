import io
import os

import av
import numpy as np
import pytest

from edged.audio.files import read_file, read_stream
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE
from tests.recordings import path_of, samples_of
from tests.rigs.pulse import write_wav

DOOR = samples_of("door")


def decoded(path, channel=None):
    return np.concatenate(list(read_file(str(path), channel)))


def encode(path, codec, rate, layout):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(DOOR[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def likeness(audio):
    """The best correlation with the original, at any delay."""
    size = len(audio) + len(DOOR)
    best = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(DOOR, size).conj()).max()
    return best / np.linalg.norm(audio) / np.linalg.norm(DOOR)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 22050, "mono"),
        ("a.wav", "pcm_f64le", 96000, "7.1"),
        ("a.flac", "flac", 48000, "5.1"),
        ("a.mp3", "libmp3lame", 44100, "stereo"),
        ("a.m4a", "aac", 44100, "stereo"),
        ("a.webm", "libopus", 48000, "mono"),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, name, codec, rate, layout):
    assert likeness(decoded(encode(tmp_path / name, codec, rate, layout))) > 0.97


def test_whispers_own_format_is_untouched():
    assert (decoded(path_of("door")) == DOOR).all()


def test_a_change_of_format_part_way_keeps_the_right_speed(tmp_path):
    formats = [("a.mp2", "mp2", 48000, "stereo"), ("b.mp2", "mp2", 32000, "mono")]
    parts = [encode(tmp_path / name, *form).read_bytes() for name, *form in formats]
    (joined := tmp_path / "joined.mp2").write_bytes(b"".join(parts))
    assert len(decoded(joined)) == pytest.approx(2 * len(DOOR), rel=0.05)


def test_a_channel_can_be_picked_and_a_name_is_never_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_wav("meeting 10:30.wav", [samples_of("weather"), DOOR], 48000)
    assert likeness(decoded(path, 1)) > 0.99 and likeness(decoded(path, 0)) < 0.5
    with pytest.raises(EdgedError, match="0 to 1"):
        decoded(path, 2)


@pytest.mark.parametrize("content", [b"", b"Dear diary\n" * 100, path_of("door").read_bytes()[:20]])
def test_what_is_not_audio_is_named(tmp_path, content):
    (path := tmp_path / "notes.wav").write_bytes(content)
    with pytest.raises(EdgedError, match=r"notes\.wav is not audio"):
        decoded(path)


def test_what_came_before_the_damage_is_kept(tmp_path):
    whole = encode(tmp_path / "a.mp2", "mp2", 48000, "mono").read_bytes()
    (path := tmp_path / "torn.mp2").write_bytes(whole + bytes(5000))
    blocks = []
    with pytest.raises(EdgedError, match="is damaged after"):
        blocks += read_file(str(path), frame_size=SAMPLE_RATE)
    assert sum(map(len, blocks)) >= len(DOOR)


def as_recorded(wav):
    """With the length that `arecord` claims."""
    at = wav.index(b"data") + 4
    return b"RIFF\x24\0\0\x80" + wav[8:at] + b"\0\0\0\x80" + wav[at + 4 :]


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("a.wav", "pcm_u8", 22050), ("a.flac", "flac", 16000), ("a.webm", "libopus", 48000)],
)
def test_a_pipe_gives_its_sound_before_it_is_closed(tmp_path, name, codec, rate):
    content = encode(tmp_path / name, codec, rate, "mono").read_bytes()
    reading, writing = os.pipe()
    os.write(writing, as_recorded(content) if name == "a.wav" else content)
    with os.fdopen(reading, "rb") as pipe:
        blocks = read_stream(pipe, "the pipe")
        first = next(blocks)
        os.close(writing)
        assert likeness(np.concatenate([first, *blocks])) > 0.97


def test_a_playlist_in_memory_opens_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav("private.wav", [DOOR])
    with pytest.raises(EdgedError, match="is not audio"):
        list(read_stream(io.BytesIO(b"ffconcat version 1.0\nfile private.wav\n"), "The clip"))
