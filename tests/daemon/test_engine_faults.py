import os
import re
import signal
from pathlib import Path

import pytest

from edged.client import Discard, Final, Gap, RefusedError, Start
from edged.protocol import Transcribe, Transcribed
from tests.recordings import TEXTS, samples_of, words
from tests.rigs.daemon import Daemon, is_alive, only, silence, take, until


def test_the_next_worker_transcribes_what_a_failed_one_held(finals_only):
    finals_only.configure(engine_timeout_seconds=2)
    daemon = finals_only.start()
    events = daemon.join()
    faults = {"killed": "was killed", "hang": "hung", "cuda": "CUDA", "memory": "memory"}
    for restarts, (fault, said) in enumerate(faults.items(), start=1):
        daemon.behave(fault=fault, once=True)
        daemon.say("door")
        start, final = take(events, Final)
        assert (final.utterance, final.seq) == (start.utterance, restarts)
        assert daemon.status().engine.restarts == restarts
        assert said in re.findall(r".*Replacing it", daemon.log)[-1]


def test_a_real_worker_that_freezes_is_replaced_and_the_words_arrive(state_dir):
    with Daemon(state_dir, partials=False) as daemon:
        events = daemon.start().join()
        frozen = daemon.status().engine.pid
        assert b"OMP_THREAD_LIMIT" not in Path(f"/proc/{frozen}/environ").read_bytes()
        os.kill(frozen, signal.SIGSTOP)
        daemon.say("weather")
        assert words(take(events, Final)[-1].text) == words(TEXTS["weather"])
        assert not is_alive(frozen)


def test_an_utterance_that_kills_two_workers_is_discarded(idle):
    daemon = idle.start()
    events = daemon.join()
    daemon.behave(fault="killed", over=len(samples_of("story")) // 2)
    daemon.say("story")
    start, *_, discard, gap = take(events, Gap)
    assert (discard.utterance, discard.reason, gap.reason) == (start.utterance, "engine", "engine")
    assert gap.start == start.start and gap.end - gap.start > 6

    daemon.say("door")
    assert take(events, Final)[-1].seq == 1
    assert daemon.status().engine.restarts == 2


def test_a_piece_of_a_file_that_kills_two_workers_gets_an_error(idle):
    idle.behave(fault="killed")
    with pytest.raises(RefusedError) as refusal:
        idle.start().ask(Transcribe(), Transcribed, samples_of("door").tobytes())
    assert refusal.value.code == "engine"


def test_restarts_back_off_and_speech_waits_for_them(idle):
    daemon = idle.start()
    events = daemon.join()
    daemon.behave(fault_at_start="memory")
    os.kill(daemon.status().engine.pid, signal.SIGKILL)
    until(lambda: daemon.status().engine.restarts >= 3)
    daemon.say("door")
    status = daemon.status()
    assert status.state == "degraded"
    daemon.behave()
    assert take(events, Final)[-1].seq == 1
    delays = [float(delay) for delay in re.findall(r"Replacing it in ([\d.]+) s", daemon.log)]
    assert delays == sorted(set(delays))


def test_a_first_worker_that_cannot_start_is_fatal(idle):
    idle.behave(fault_at_start="memory")
    assert idle.launch().process.wait() == 1
    assert re.match("edged: .*memory", idle.log.splitlines()[-1])
    assert "Traceback" not in idle.log


def test_a_language_that_the_model_lacks_is_fatal(idle):
    assert idle.launch("--language", "en,klingon").process.wait() == 1
    assert idle.log.splitlines()[-1].startswith("edged: The model double has no language 'klingon'")


def test_no_child_outlives_a_killed_supervisor(idle):
    status = idle.start().status()
    children = [status.engine.pid, status.sources[0].pid]
    for pid in children:
        # A stopped child cannot notice that its socket has closed.
        os.kill(pid, signal.SIGSTOP)
    assert all(map(is_alive, children))
    idle.kill()
    until(lambda: not any(map(is_alive, children)))


def test_overload_drops_the_oldest_speech_and_says_so(idle):
    idle.configure(backlog_seconds=30)
    daemon = idle.start()
    events = daemon.join()
    daemon.behave(hold=True)
    daemon.say(*["story"] * 12)
    until(lambda: daemon.status().engine.dropped_finals >= 8 and not daemon.source().speaking)
    assert 20 < daemon.status().engine.backlog_seconds <= 30
    given = len(daemon.batches())
    daemon.behave()

    seen = take(events, Final | Discard, 12)
    starts, finals, discards = only(Start, seen), only(Final, seen), only(Discard, seen)
    assert len(starts) == 12 and finals[-1].utterance == starts[-1].utterance
    assert {discard.reason for discard in discards} == {"overload"}
    lost = {discard.utterance for discard in discards}
    assert [gap.start for gap in only(Gap, seen)] == [
        s.start for s in starts if s.utterance in lost
    ]
    (batch,) = daemon.batches()[given:]
    assert len(batch) > 1 and not any(is_partial for _, is_partial, _ in batch)


def test_sigterm_finishes_the_utterance_in_progress(idle):
    daemon = idle.start()
    events = daemon.join()
    daemon.feed(samples_of("story")[:48000])
    start = take(events, Start)[-1]
    assert daemon.stop() == 0
    assert take(events, Final)[-1].utterance == start.utterance


def test_a_second_signal_stops_at_once_and_says_what_was_lost(idle):
    daemon = idle.start()
    events = daemon.join()
    daemon.behave(hold=True)
    daemon.feed("door", silence(0.1))
    take(events, Start)
    daemon.process.terminate()
    until(lambda: "Stopping" in daemon.log)
    assert daemon.stop() == 0
    assert [event.reason for event in take(events, Gap)] == ["shutdown", "shutdown"]
