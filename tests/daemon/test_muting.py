"""Mute and push-to-talk."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.audio.messages import CAPTURE_MODULE, FRAME, Audio
from edged.client import Final, Heartbeat, RefusedError, Start, control
from edged.daemon.gate import Gate
from edged.jobs import SAMPLE_RATE
from edged.protocol import HOLD_SECONDS, MAX_HOLDERS, Held, Hold, Release
from tests.recordings import samples_of
from tests.rigs.daemon import Daemon, only, silence, take, until
from tests.rigs.pulse import Microphone

SOURCES = {
    "front": {"input": "front"},
    "cabin": {"input": "cabin"},
    "radio": {"input": "radio", "push_to_talk": True},
}


@pytest.fixture(scope="module")
def shared():
    with Daemon(sources=SOURCES) as daemon:
        daemon.behave(keep_jobs=True)
        yield daemon.start()


@pytest.fixture
def daemon(shared):
    control.unmute(address=shared.address)
    return shared


def source(daemon, name):
    return next(each for each in daemon.status().sources if each.name == name)


def deaf(daemon):
    return [each.name for each in daemon.status().sources if each.muted]


def feed_all(daemon, name, audio):
    """Returns once the supervisor has had all of it."""
    before = source(daemon, name).seconds
    daemon.feed(audio, silence(0.5), into=name)
    until(lambda: source(daemon, name).seconds >= before + len(audio) / SAMPLE_RATE + 0.5)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.sampled_from([0, 0, 1.5])), min_size=1, max_size=30),
    st.floats(0, 3),
)
def test_the_gate_passes_nothing_captured_before_it_opened(blocks, opened_at):
    """Each sample holds its own time. A device may stall within a block, and lose what follows."""
    gate, clock = Gate(), 0.0
    gate.close()
    assert gate.withheld(Audio(silence(1), clock)) == SAMPLE_RATE
    gate.open(opened_at)
    for frames, stall in blocks:
        times = clock + np.arange(frames * FRAME) / SAMPLE_RATE
        clock += frames * FRAME / SAMPLE_RATE + stall
        withheld = gate.withheld(Audio(times, clock))
        assert (times[withheld:] >= opened_at).all()
        assert (times[:withheld] < opened_at + 0.1).all()


def test_no_muted_sample_reaches_the_model(daemon):
    events = daemon.join()
    assert daemon.cli("mute", "front").stdout == "Muted: front\n"
    assert (daemon.status().state, deaf(daemon)) == ("ready", ["front", "radio"])
    pulses = daemon.join().receive(5).sources
    assert (pulses["front"].muted, pulses["cabin"].muted) == (True, False)

    # The offset marks every muted sample, the quiet ones that would be pre-roll too.
    began = source(daemon, "front").seconds
    secret = np.concatenate([samples_of("story") * 0.2, silence(1)]) + 0.75
    daemon.feed(secret, into="front")
    until(lambda: source(daemon, "front").seconds >= began + len(secret) / SAMPLE_RATE)
    assert source(daemon, "front").level_db == -100
    assert daemon.cli("unmute").stdout == "No source is muted.\n"
    resumed = source(daemon, "front").seconds
    daemon.feed(samples_of("door") * 0.3, silence(0.8), into="front")

    heard = take(events, Final)
    assert len(only(Start, heard)) == 1
    assert resumed - 0.2 < heard[-1].start < resumed + 0.6
    assert daemon.jobs() and all(job.samples.max() < 0.4 for job in daemon.jobs())


def test_a_mute_closes_the_utterance_that_it_cuts(daemon):
    events = daemon.join()
    daemon.feed(samples_of("story")[: 2 * SAMPLE_RATE], into="cabin")
    start = take(events, Start)[-1]
    assert control.mute(address=daemon.address).sources == tuple(SOURCES)
    cut_at = source(daemon, "cabin").seconds
    assert not source(daemon, "cabin").speaking
    daemon.feed(samples_of("story")[2 * SAMPLE_RATE :], into="cabin")
    final = take(events, Final)[-1]
    assert final.utterance == start.utterance and final.end <= cut_at
    assert all(isinstance(event, Heartbeat) for event in take(events, Heartbeat))


def test_the_button_opens_and_its_release_ends_the_utterance(daemon):
    async def press():
        async with control.push_to_talk(address=daemon.address) as held:
            assert held.sources == ("radio",)
            # Only renewals keep it open this long.
            await asyncio.sleep(HOLD_SECONDS + 0.2)
            assert deaf(daemon) == ["cabin"]
            daemon.feed(samples_of("story")[: 2 * SAMPLE_RATE], into="radio")
            return take(events, Start)

    events = daemon.join()
    control.mute("cabin", daemon.address)
    feed_all(daemon, "radio", samples_of("door"))
    ignored = source(daemon, "radio").seconds
    [start] = asyncio.run(press())
    assert start.start >= ignored
    assert source(daemon, "radio").muted and not source(daemon, "radio").speaking
    assert take(events, Final)[-1].utterance == start.utterance


def test_a_crashed_client_cannot_leave_a_microphone_open(daemon):
    control.mute("front", daemon.address)
    command = [sys.executable, "-m", "edged", "talk", "front"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    for end in (lambda talk: talk.stdin.close(), subprocess.Popen.kill):
        with subprocess.Popen(command, env=daemon.env, **pipes) as talk:
            assert talk.stdout.readline().startswith(b"Listening to front")
            until(lambda: deaf(daemon) == ["radio"])
            end(talk)
        until(lambda: deaf(daemon) == ["front", "radio"])


def test_the_button_is_down_until_its_last_holder_lets_go(daemon):
    with control.push_to_talk("radio", daemon.address):
        with control.push_to_talk("radio", daemon.address):
            pass
        assert deaf(daemon) == []
    assert deaf(daemon) == ["radio"]


def test_holders_are_bounded_and_names_are_checked(daemon):
    holders = [str(number) for number in range(MAX_HOLDERS + 1)]
    with pytest.raises(RefusedError, match="Too many"):
        for holder in holders:
            daemon.ask(Hold(holder=holder), Held)
    for holder in holders:
        daemon.ask(Release(holder=holder), Held)
    with pytest.raises(RefusedError, match="front, cabin, radio"):
        control.mute("frnt", daemon.address)


def test_a_mute_outlasts_a_crash_and_the_store_fails_safe(idle):
    idle.configure(sources={name: SOURCES[name] for name in ("front", "cabin")})
    store = idle.folder / "state" / "muted.json"
    control.mute("cabin", idle.start().address)
    idle.kill()
    assert json.loads(store.read_text()) == {"format": 1, "muted": ["cabin"]}
    (idle.runtime / "history.db").unlink()
    assert (deaf(idle.start()), idle.status().state) == (["cabin"], "ready")

    idle.kill()
    store.write_text('{"format": 1, "mut')
    assert (deaf(idle.start()), idle.status().state) == (["front", "cabin"], "degraded")
    assert "damaged" in idle.source().detail
    assert control.unmute("front", idle.address).sources == ("cabin",)
    assert (idle.status().state, idle.source().detail) == ("ready", "")

    # A folder in the way stops root too.
    store.with_name("muted.json.new").mkdir()
    result = idle.cli("mute", "front")
    assert (result.returncode, deaf(idle)) == (0, ["front", "cabin"])
    assert "a restart would undo it" in result.stderr
    assert json.loads(store.read_text())["muted"] == ["cabin"]


def test_speech_still_in_a_real_devices_buffers_at_the_unmute_is_not_heard(home):
    with (
        Microphone(home, "mic").plug() as microphone,
        Daemon(capture=CAPTURE_MODULE, env=microphone.env) as daemon,
    ):
        events = daemon.start("--input", "mic").join()
        control.mute(address=daemon.address)
        until(lambda: daemon.source().silent)
        player = microphone.play(samples_of("story"), samples_of("story"))
        until(lambda: not daemon.source().silent)
        os.kill(capture := daemon.source().pid, signal.SIGSTOP)
        time.sleep(0.6)
        player.kill()
        time.sleep(0.2)
        control.unmute(address=daemon.address)
        time.sleep(0.3)
        # On a slow machine it may have been replaced as hung.
        if daemon.source().pid == capture:
            os.kill(capture, signal.SIGCONT)

        frozen_at = daemon.source().seconds
        until(lambda: daemon.source().seconds > frozen_at + 1.5)
        resumed = daemon.source().seconds
        microphone.play(samples_of("door"), samples_of("door"))
        assert take(events, Start)[-1].start > resumed - 0.2
