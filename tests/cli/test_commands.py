"""The commands as a user runs them, with the real engine."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from wyoming.client import AsyncTcpClient

from edged import client
from edged.audio.messages import CAPTURE_MODULE
from edged.client import Final
from tests.recordings import TEXTS, path_of, samples_of, words
from tests.rigs.daemon import Daemon, free_ports, silence, take, until
from tests.rigs.pcm import pcm_bytes
from tests.rigs.pulse import write_wav
from tests.wyoming_server.assistant import say


@pytest.fixture(scope="module")
def daemon(state_dir):
    with Daemon(state_dir, CAPTURE_MODULE) as daemon:
        daemon.wyoming = f"tcp://127.0.0.1:{free_ports()}"
        yield daemon.start("--input", f"hall={path_of('door')}", "--wyoming", daemon.wyoming)


@pytest.fixture
def stopped(state_dir):
    with Daemon(state_dir, CAPTURE_MODULE) as daemon:
        yield daemon


def test_a_file_plays_as_a_source_and_status_reports_it(daemon):
    final = take(daemon.subscribe(since_seconds=3600), Final)[-1]
    assert (final.source, words(final.text)) == ("hall", words(TEXTS["door"]))
    until(lambda: daemon.source().state == "ended")
    result = daemon.cli("status", "--json")
    status = json.loads(result.stdout)
    assert (result.returncode, status["state"]) == (0, "ready")
    assert (status["engine"]["backend"], status["engine"]["model"]) == ("cpu", "tiny")
    assert "tiny on cpu" in daemon.cli("status").stdout


def test_status_loads_nothing_heavy(daemon):
    command = [sys.executable, "-X", "importtime", "-m", "edged", "status"]
    result = subprocess.run(command, env=daemon.env, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "zmq" in loaded and not loaded & {"numpy", "torch", "av", "sounddevice", "asyncio"}


def test_transcribe_uses_the_daemon_and_one_bad_file_loses_no_other(daemon, tmp_path):
    (notes := tmp_path / "notes.wav").write_text("not audio")
    stereo = write_wav(tmp_path / "stereo.wav", [samples_of("weather")] * 2, 44100)
    result = daemon.cli("transcribe", "--format", "json", path_of("stop"), notes, stereo)
    finals = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(final["type"], final["source"], words(final["text"])) for final in finals] == [
        ("final", str(path_of("stop")), ["stop"]),
        ("final", str(stereo), words(TEXTS["weather"])),
    ]
    (complaint,) = result.stderr.splitlines()
    assert result.returncode == 1 and "notes.wav is not audio" in complaint


def test_subtitles_have_the_right_times(daemon, tmp_path):
    parts = [silence(61), samples_of("door"), silence(4), samples_of("weather")]
    talk = write_wav(tmp_path / "talk.wav", [np.concatenate(parts)])
    first, second = daemon.cli("transcribe", "--format", "srt", talk).stdout.strip().split("\n\n")
    for cue, number, name, at in ((first, "1", "door", 61), (second, "2", "weather", 66.66)):
        index, times, text = cue.split("\n", 2)
        assert (index, times[:6], words(text)) == (number, "00:01:", words(TEXTS[name]))
        assert 60 + float(times[6:12].replace(",", ".")) == pytest.approx(at, abs=0.15)
    assert daemon.cli("transcribe", "--format", "vtt", talk).stdout.startswith("WEBVTT\n\n00:01:0")


def test_words_are_timed_in_the_recording_across_a_pause(daemon, tmp_path):
    parts = [silence(3), samples_of("door"), silence(1.1), samples_of("weather")]
    talk = write_wav(tmp_path / "talk.wav", [np.concatenate(parts)])
    final = json.loads(daemon.cli("transcribe", "--json", "--word-times", talk).stdout)
    assert "".join(word["text"] for word in final["words"]).strip() == final["text"]
    starts = {words(word["text"])[0]: word["start"] for word in final["words"]}
    assert [starts["please"], starts["what"]] == pytest.approx([3, 5.76], abs=0.25)


def test_several_home_assistants_and_an_app_each_get_their_own_words(daemon):
    forms = {"door": (16000, 2, 1), "weather": (44100, 3, 2), "story": (22050, 1, 1)}

    async def assistant(name):
        connection = AsyncTcpClient.from_uri(daemon.wyoming)
        return (await say(connection, samples_of(name), forms[name], language="en")).data["text"]

    async def app():
        chunks = [pcm_bytes(samples_of("stop"), 48000, 4, 6)]
        finals = client.transcribe_stream(chunks, daemon.address, rate=48000, width=4, channels=6)
        return "".join([final.text async for final in finals])

    async def together():
        return await asyncio.gather(*map(assistant, forms), app())

    heard = asyncio.run(together())
    assert list(map(words, heard)) == [words(TEXTS[name]) for name in [*forms, "stop"]]


@pytest.mark.parametrize(
    ("option", "said"), [("--model=base", "daemon serves tiny"), ("--language=xx", "language 'xx'")]
)
def test_an_option_that_the_daemon_cannot_honour_is_refused(daemon, option, said):
    result = daemon.cli("transcribe", option, path_of("stop"))
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "") and said in line


def test_transcribe_needs_no_daemon(stopped):
    result = stopped.cli("transcribe", path_of("story"))
    assert (result.returncode, words(result.stdout)) == (0, words(TEXTS["story"]))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["status"], "is not running"),
        (["run", "--config", "nosuch.toml"], "Cannot read nosuch.toml"),
        (["run", "--backend", "gpu"], "backend"),
        (["run", "--input", "a", "--input", "b"], "Two inputs"),
        (["run", "--input", "nosuch.wav"], "nosuch.wav: No such file"),
        (["run", "--input", __file__], "is not audio"),
        (["transcribe", __file__], "is not audio"),
        (["listen", "--since", "yesterday"], "such as 90s"),
        (["status", "--connect", "rover"], "tcp://HOST:PORT"),
        (["keys", __file__], "not a key file"),
    ],
)
def test_bad_input_gets_one_line(stopped, arguments, said):
    result = stopped.cli(*arguments)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.startswith("edged: ") and said in last


def test_a_long_file_fills_batches_and_keeps_its_order(tmp_path):
    turn = np.concatenate([samples_of("stop"), silence(3)])[: len(silence(2.5))]
    talk = write_wav(tmp_path / "talk.wav", [np.tile(turn, 30)])
    with Daemon() as daemon, ThreadPoolExecutor() as pool:
        daemon.start().behave(hold=True)
        result = pool.submit(daemon.cli, "transcribe", "--json", talk)
        until(daemon.batches)
        until(lambda: daemon.status().engine.waiting_pieces >= 5)
        assert daemon.status().engine.waiting_pieces < 10
        daemon.behave()
        starts = [json.loads(line)["start"] for line in result.result().stdout.splitlines()]
        assert starts == pytest.approx([2.5 * index for index in range(30)], abs=0.2)
        assert len(daemon.batches()[1]) == 4


@pytest.mark.parametrize(
    ("model", "cause"), [("turbo", "without translation data"), ("tiny.en", "English-only")]
)
def test_translation_is_refused_before_the_model_is_built(stopped, state_dir, model, cause):
    result = stopped.cli("run", "--no-input", "--translate", "--model", model)
    assert result.returncode == 1 and cause in result.stderr
    assert not (state_dir / "engines" / model).exists()
