"""`edged transcribe` on pipes and terminals, through a daemon whose engine is the double."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE

import numpy as np
import pyte
import pytest

from tests.audio.test_files import as_recorded
from tests.recordings import path_of, samples_of
from tests.rigs.daemon import PATIENCE_SECONDS, Daemon, silence
from tests.rigs.pcm import pcm_bytes
from tests.rigs.pulse import write_wav

SAID = np.concatenate([samples_of("door"), silence(0.8)])
COMMAND = [sys.executable, "-m", "edged", "transcribe"]


@pytest.fixture(scope="module")
def daemon():
    with Daemon(sources={}) as daemon:
        daemon.behave(ready={"can_time_words": False})
        yield daemon.start()


def test_a_live_pipe_is_answered_as_it_goes(daemon, tmp_path):
    wav = as_recorded(write_wav(tmp_path / "said.wav", [SAID], 8000).read_bytes())
    command = [*COMMAND, "--json", "-"]
    with subprocess.Popen(command, env=daemon.env, stdin=PIPE, stdout=PIPE, bufsize=0) as process:
        for number, data in enumerate([wav, pcm_bytes(SAID, 8000)]):
            process.stdin.write(data)
            final = json.loads(process.stdout.readline())
            assert final["source"] == "-"
            assert final["start"] == pytest.approx(number * len(SAID) / 16000, abs=0.2)
        process.stdin.close()
        assert process.wait(PATIENCE_SECONDS) == 0


def test_standard_input_without_audio_is_named_and_loses_no_file(daemon):
    ours, terminal = pty.openpty()
    for stdin, said in [(terminal, "is a terminal"), (DEVNULL, "is empty"), (PIPE, "is empty")]:
        command = [*COMMAND, "-", str(path_of("door"))]
        process = subprocess.Popen(
            command, env=daemon.env, stdin=stdin, stdout=PIPE, stderr=PIPE, text=True
        )
        out, error = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == 1 and f"Standard input {said}" in error and "heard" in out
    os.close(ours), os.close(terminal)


def test_subtitles_need_no_word_times_but_asking_for_them_is_refused(daemon):
    daemon.behave(text="and on and on " * 10, keep_jobs=True)
    cues = daemon.cli("transcribe", "--format", "srt", "--translate", path_of("story")).stdout
    assert cues.count("-->") >= 2 and daemon.jobs()[-1].translate
    result = daemon.cli("transcribe", "--word-times", path_of("story"))
    assert (result.returncode, result.stdout) == (1, "") and "cannot time words" in result.stderr
    daemon.behave()


def test_a_long_file_shows_a_bar_and_leaves_only_its_words(daemon, tmp_path):
    talk = write_wav(tmp_path / "[red]talk.wav", [np.concatenate([SAID, silence(10)] * 3)])
    ours, terminal = pty.openpty()
    env = daemon.env | {"TERM": "xterm", "COLUMNS": "80"}
    process = subprocess.Popen([*COMMAND, talk], env=env, stdout=terminal, stderr=terminal)
    os.close(terminal)
    written = b""
    with os.fdopen(ours, "rb", buffering=0) as master, suppress(OSError):
        while more := master.read(4096):
            written += more
    assert process.wait() == 0 and b"[red]talk.wav" in written and b" 71%" in written
    pyte.ByteStream(screen := pyte.Screen(80, 24)).feed(written)
    rows = [row.split() for row in screen.display]
    assert [(row[0], len(row)) for row in rows[:3]] == [("heard", 3)] * 3 and not any(rows[3:])
    piped = daemon.cli("transcribe", talk)
    assert (piped.stdout.count("\n"), piped.stderr) == (3, "")


def test_words_are_written_in_utf8_whatever_the_locale(daemon):
    daemon.behave(text="Zoë 你好")
    env = daemon.env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    written = subprocess.run([*COMMAND, path_of("door")], env=env, stdout=PIPE).stdout
    daemon.behave()
    assert written.decode() == "Zoë 你好\n"
