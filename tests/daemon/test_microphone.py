"""The real capture child, on PortAudio and a virtual microphone."""

import json
import os
import signal
import subprocess
import sys

import pytest

from edged.audio.messages import CAPTURE_MODULE
from edged.client import Final, Gap, Start
from edged.jobs import SAMPLE_RATE
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.daemon import Daemon, only, silence, take, until
from tests.rigs.documents import examples
from tests.rigs.pulse import Microphone


@pytest.fixture
def microphone(home):
    with Microphone(home, "mic48") as microphone:
        yield microphone.plug()


@pytest.fixture
def daemon(microphone):
    with Daemon(capture=CAPTURE_MODULE, env=microphone.env) as daemon:
        yield daemon.start("--input", "mic48")


def stereo(name):
    return samples_of(name), samples_of(name)


def assert_clock_agrees(before, after):
    """The source's time has kept up with the wall's across an outage of more than a second."""
    elapsed = (after.time - before.time).total_seconds()
    assert after.start - before.start == pytest.approx(elapsed, abs=0.75)


def test_spoken_words_reach_a_plain_subscriber(state_dir, home, microphone):
    sources = {
        "stereo": {"input": "mic48", "rate": 48000},
        "mono": {"input": "mic44", "rate": 44100},
        "first": {"input": "array", "rate": 16000, "channel": 0},
        "last": {"input": "array", "rate": 16000, "channel": 5},
    }
    with (
        Microphone(home, "mic44", 44100, 1).plug() as mono,
        Microphone(home, "array", 16000, 6).plug() as array,
        Daemon(state_dir, CAPTURE_MODULE, microphone.env, sources=sources) as daemon,
    ):
        script = examples("protocol.md", "python")[0].replace("/run/edged", str(daemon.runtime))
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as plain:
            try:
                events = daemon.start().join()
                assert "48000 Hz, 2 ch" in daemon.source().device
                microphone.play(*stereo("door"))
                assert words(plain.stdout.readline().decode()) == words(TEXTS["door"])
            finally:
                plain.kill()

        mono.play(samples_of("weather"))
        array.play(samples_of("door"), *[silence(1)] * 4, samples_of("weather"))
        heard = {final.source: words(final.text) for final in only(Final, take(events, Final, 4))}
    door, weather = words(TEXTS["door"]), words(TEXTS["weather"])
    assert heard == {"stereo": door, "mono": weather, "first": door, "last": weather}


def test_absent_at_boot_then_unplugged_then_back_under_another_number(home):
    def index(daemon):
        return [row["name"] for row in json.loads(daemon.cli("devices", "--json").stdout)].index(
            "wanted"
        )

    with (
        Microphone(home, "another") as another,
        Microphone(home, "wanted") as microphone,
        Daemon(capture=CAPTURE_MODULE, env=microphone.env) as daemon,
    ):
        events = daemon.start("--input", "wanted").join()
        before = daemon.status()
        assert (before.state, before.sources[0].state) == ("degraded", "absent")
        assert "edged devices" in before.sources[0].detail
        assert daemon.cli("status").returncode == 1

        microphone.plug()
        until(lambda: daemon.status().state == "ready")
        first_index = index(daemon)
        microphone.play(*stereo("story"))
        start = take(events, Start)[-1]
        until(lambda: daemon.source().seconds > start.start + 1)
        microphone.unplug()
        cut_off = take(events, Final)[-1]
        assert cut_off.utterance == start.utterance
        assert 0.5 < cut_off.end - cut_off.start < len(samples_of("story")) / SAMPLE_RATE - 1
        until(lambda: daemon.source().state == "absent")

        another.plug()
        microphone.plug()
        gap = take(events, Gap)[-1]
        assert gap.reason == "unplugged" and gap.start >= cut_off.end and gap.end > gap.start + 1
        microphone.play(*stereo("door"))
        assert_clock_agrees(start, take(events, Start)[-1])
        assert index(daemon) != first_index
        assert daemon.status().engine.pid == before.engine.pid


@pytest.mark.parametrize(
    ("victim", "number", "reason"),
    [
        ("server", signal.SIGSTOP, "hung"),
        ("child", signal.SIGSTOP, "hung"),
        ("child", signal.SIGABRT, "failed"),
    ],
)
def test_capture_recovers_with_the_right_time(microphone, daemon, victim, number, reason):
    events = daemon.join()
    microphone.play(*stereo("door"))
    start = only(Start, take(events, Final))[0]

    os.kill(microphone.server.pid if victim == "server" else daemon.source().pid, number)
    until(lambda: f"default is {reason}" in daemon.log)
    if victim == "server":
        assert daemon.source().state == "hung"
        microphone.server.send_signal(signal.SIGCONT)
    until(lambda: daemon.source().state == "listening")

    microphone.play(*stereo("door"))
    since = take(events, Start)
    assert reason in [gap.reason for gap in only(Gap, since)]
    assert_clock_agrees(start, since[-1])
    assert len(daemon.log.splitlines()) < 10


def test_only_zeros_is_flagged_and_still_listening(microphone, daemon):
    until(lambda: daemon.source().silent)
    assert (daemon.status().state, daemon.source().state) == ("ready", "listening")
    assert "only zeros" in daemon.cli("status").stdout
    microphone.play(*stereo("story"))
    until(lambda: not daemon.source().silent)


def test_without_waiting_a_missing_microphone_is_one_line(microphone):
    with Daemon(capture=CAPTURE_MODULE, env=microphone.env) as daemon:
        daemon.launch("--input", "nosuch", "--no-wait")
        assert daemon.process.wait() == 1
        assert daemon.log.splitlines()[-1].startswith("edged: No microphone matches 'nosuch'")
        assert "Traceback" not in daemon.log
