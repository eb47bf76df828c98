"""What the engine is asked, and what is published, as someone speaks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edged.audio.messages import FRAME
from edged.client import Discard, Final, Gap, Partial, Start
from edged.protocol import Transcribe, Transcribed
from tests.recordings import samples_of
from tests.rigs.daemon import only, silence, take, until


def test_every_start_is_closed_once(idle):
    daemon = idle.start()
    events = daemon.join()
    daemon.feed(samples_of("story")[:40000])
    seen = take(events, Partial)
    daemon.say("door", "stop", "weather")
    seen += take(events, Final, 3)
    daemon.behave(text=" ... ")
    daemon.say("door")
    seen += take(events, Discard)

    assert seen[-1].reason == "no_speech" and len(only(Start, seen)) == 4
    for start in only(Start, seen):
        first, *between, last = [event for event in seen if event.utterance == start.utterance]
        assert first is start and isinstance(last, Final | Discard)
        assert between == only(Partial, between)
    assert [final.seq for final in only(Final, seen)] == [1, 2, 3]
    assert "heard" not in daemon.log


def test_the_pass_begun_in_the_pause_is_the_final(idle):
    idle.configure(partials=False)
    daemon = idle.start()
    events = daemon.join()
    daemon.feed("door", silence(0.15))
    (((length, is_partial, _),),) = until(daemon.batches)
    assert not is_partial and daemon.source().seq == 0
    daemon.feed(silence(0.5))
    _, final = take(events, Final)
    assert final.text == f"heard {length} samples" and len(daemon.batches()) == 1


def test_the_early_pass_is_dropped_when_speech_resumes_and_serves_as_a_draft(idle):
    idle.configure(partial_interval_ms=30000)
    daemon = idle.start()
    events = daemon.join()
    daemon.feed("door", silence(0.15))
    early = take(events, Partial)[-1]
    daemon.say("weather")
    seen = take(events, Final)
    length, _, draft = daemon.batches()[-1][0]
    assert not only(Start, seen) and seen[-1].text == f"heard {length} samples"
    assert length > len(samples_of("door")) + len(samples_of("weather")) and draft == early.text


@pytest.mark.parametrize("running", ["partial", "file"])
def test_a_final_does_not_wait_for_lesser_work(idle, running):
    daemon = idle.start()
    daemon.behave(hold=True)
    with ThreadPoolExecutor() as pool:
        if running == "file":
            piece = pool.submit(daemon.ask, Transcribe(), Transcribed, silence(20).tobytes())
        else:
            daemon.feed(samples_of("story")[:16000])
        assert until(daemon.batches)[0][0][1] == (running == "partial")
        daemon.say("door")
        # The double never finishes a held batch, so a second one means the first was cancelled.
        until(lambda: len(daemon.batches()) > 1)
        daemon.behave()
        until(lambda: daemon.source().seq == 1)
        if running == "file":
            assert piece.result().text == "heard 320000 samples"


@pytest.mark.parametrize(("frames", "utterances"), [(3, 1), (100, 2)])
def test_an_overflow_is_announced_and_later_times_stay_right(idle, frames, utterances):
    events = idle.start().join()
    story, at = samples_of("story"), 100 * FRAME
    idle.feed(story[:at], np.full(frames * FRAME, np.nan, np.float32), story[at:], silence(1))
    seen = take(events, Final, utterances)
    (gap,), finals = only(Gap, seen), only(Final, seen)
    assert (gap.reason, gap.end - gap.start) == ("overflow", pytest.approx(frames * 0.032))
    assert finals[-1].end - finals[0].start == pytest.approx(7 + frames * 0.032, abs=0.15)


def test_partials_rest_after_using_their_share(idle):
    daemon = idle.start()
    events = daemon.join()
    daemon.behave(seconds=1000)
    daemon.feed(samples_of("story")[:16000])
    take(events, Partial)
    daemon.say("story")
    take(events, Final)
    assert sum(is_partial for batch in daemon.batches() for _, is_partial, _ in batch) == 1


def test_finals_of_several_sources_share_a_batch(finals_only):
    names = ["left", "middle", "right"]
    finals_only.configure(sources={name: {"input": name} for name in names})
    daemon = finals_only.start()
    events = daemon.join()
    daemon.behave(hold=True)
    for count, name in enumerate(names, start=1):
        daemon.say("door", into=name)
        until(lambda count=count: daemon.status().engine.backlog_seconds > 1.5 * count)
    daemon.behave()
    finals = only(Final, take(events, Final, 3))
    assert [(final.source, final.seq) for final in finals] == [(name, 1) for name in names]
    assert [len(batch) for batch in daemon.batches()] == [1, 2]


@pytest.mark.parametrize("wanted", [True, False])
def test_a_final_has_its_own_sources_last_words_as_context(finals_only, wanted):
    finals_only.configure(context=wanted, sources={name: {"input": name} for name in "ab"})
    daemon = finals_only.start()
    events = daemon.join()
    daemon.behave(keep_jobs=True, text="Hello.")
    for source, pause in ("a", 0.1), ("b", 0.1), ("a", 0.1), ("a", 4):
        daemon.feed(silence(pause), "door", silence(0.8), into=source)
        take(events, Final)
    contexts = [job.context and job.context.text for job in daemon.jobs()]
    assert contexts == [None, None, "Hello." if wanted else None, None]
