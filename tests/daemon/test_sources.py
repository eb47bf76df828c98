"""What each source asks of the engine: its languages, translation, the vocabulary, word times."""

import asyncio
import json
import sys

import numpy as np
import pytest

from edged.client import Discard, Final, RefusedError, Start, control
from edged.config import Settings
from edged.daemon.supervisor import serve
from edged.daemon.vocabulary import LiveVocabulary
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE
from edged.protocol import (
    MAX_TERM_CHARACTERS,
    MAX_TERMS,
    Replay,
    Replayed,
    SetVocabulary,
    Transcribe,
    Transcribed,
)
from tests.recordings import TEXTS, path_of, samples_of, words
from tests.rigs.daemon import Daemon, only, silence, take, until

SOURCES = {
    "front": {"input": "front", "translate": False},
    "küche": {"input": "kitchen", "language": "de"},
}


@pytest.fixture(scope="module")
def daemon():
    with Daemon(sources=SOURCES, backlog_seconds=30) as daemon:
        yield daemon.start("--translate", "--word-times", "--vocabulary", "Orin, Jetson")


@pytest.fixture
def hear(daemon):
    """Says something, and gives its final and the last job made of it."""
    events = daemon.join()

    def hear(into, **behaviour):
        daemon.behave(keep_jobs=True, **behaviour)
        daemon.say("door", into=into)
        return take(events, Final)[-1], daemon.jobs()[-1]

    return hear


def test_each_source_has_its_own_topic_languages_and_task(daemon, hear):
    final, job = hear("front")
    assert (final.topic, job.languages, job.translate) == (b"final/front/", (), False)
    final, job = hear("kitchen")
    assert (final.topic.decode(), job.languages, job.translate) == ("final/küche/", ("de",), True)
    status = daemon.status()
    assert [source.language for source in status.sources] == ["en", "de"]
    assert all(source.latency_ms is not None for source in status.sources)


def test_only_a_sure_language_is_remembered_and_only_by_its_source(hear):
    assert hear("front", language="de", sure=True)[1].usual_language is None
    assert hear("front", language="en")[1].usual_language == "de"
    assert hear("kitchen")[1].usual_language is None
    assert hear("front", language="en", sure=True)[1].usual_language == "de"
    assert hear("front")[1].usual_language == "en"


def test_words_are_in_the_sources_time_and_never_asked_of_a_partial(daemon):
    events = daemon.join()
    daemon.behave(keep_jobs=True)
    story = samples_of("story")
    daemon.feed(silence(3), story[:40000], into="front")
    until(lambda: any(job.partial for job in daemon.jobs()))
    daemon.feed(story[40000:], silence(0.8), into="front")
    final = take(events, Final)[-1]
    [word] = final.words
    assert (word.start, word.end) == pytest.approx((final.start, final.end), abs=0.2)
    assert all(job.word_times != job.partial for job in daemon.jobs())
    assert daemon.ask(Replay(source="front", after=final.seq - 1), Replayed).events == [final]


def test_a_chatty_source_loses_its_own_speech_and_delays_nobody(daemon):
    events = daemon.join()
    daemon.behave(hold=True)
    daemon.say("door", into="kitchen")
    daemon.say(*["story"] * 6, into="front")
    seen = take(events, Discard)
    daemon.say("stop", into="kitchen")
    seen += take(events, Start, 8 - len(only(Start, seen)))
    until(lambda: not any(source.speaking for source in daemon.status().sources))
    daemon.behave()
    seen += take(events, Final | Discard, 8 - len(only(Discard, seen)))

    assert {discard.source for discard in only(Discard, seen)} == {"front"}
    finals = only(Final, seen)
    assert [final.source for final in finals[:4]].count("küche") == 2 and len(finals) > 4
    for name in SOURCES:
        starts = [final.start for final in finals if final.source == name]
        assert starts == sorted(starts)


def test_the_meter_holds_a_peak_for_a_moment(daemon):
    def level():
        return daemon.source().level_db

    until(lambda: level() == -100)
    daemon.feed(np.full(1024, 0.1, np.float32), silence(0.03), into="front")
    # The last frame is silent, and the peak is still shown.
    until(lambda: level() == -20)
    daemon.feed(silence(0.25), into="front")
    until(lambda: level() == -100)


def test_the_vocabulary_changes_while_running(daemon, hear, tmp_path):
    assert hear("front")[1].vocabulary == ("Orin", "Jetson")
    changed = daemon.cli("vocabulary", "--add", "Nav2,ROS  2", "--remove", "orin")
    assert changed.stdout == "Jetson\nNav2\nROS 2\n"
    assert hear("kitchen")[1].vocabulary == ("Jetson", "Nav2", "ROS 2")

    (file := tmp_path / "terms.txt").write_text("\ufeffZoe\u0308 \r\n\r\nZo\xeb\r\nSmith, J.\r\n")
    assert daemon.cli("vocabulary", "--file", file).returncode == 0
    daemon.ask(Transcribe(live=True), Transcribed, bytes(400))
    assert daemon.jobs()[-1].vocabulary == ("Zo\xeb", "Smith, J.")
    assert daemon.cli("vocabulary", "--clear").stdout == ""
    assert control.get_vocabulary(daemon.address).terms == ()


def test_a_full_list_fits_and_one_more_changes_nothing(daemon):
    full = [chr(0x20000 + number) * MAX_TERM_CHARACTERS for number in range(MAX_TERMS)]
    request = json.dumps({"type": "set_vocabulary", "terms": full}).encode()
    assert daemon.ask_raw("control", request)["terms"] == full
    with pytest.raises(RefusedError, match=f"at most {MAX_TERMS}"):
        control.set_vocabulary(address=daemon.address, add="one more")
    assert control.get_vocabulary(daemon.address).terms == tuple(full)


def test_a_changed_list_outlasts_a_restart_but_not_an_edit_of_the_settings(tmp_path):
    def start(*terms):
        return LiveVocabulary(Settings(state_dir=str(tmp_path), vocabulary=terms))

    start("Orin").change(SetVocabulary(add=("Nav2",)))
    assert start("Orin").terms() == ("Orin", "Nav2")
    assert start("Thor").terms() == ("Thor",)
    (tmp_path / "vocabulary.json").write_text('{"format": 2, "in_place_of": ["Orin"], "terms": []}')
    report = start("Orin").report()
    assert report.terms == ("Orin",) and "later format" in report.warning


@pytest.mark.parametrize(
    ("ready", "asked", "said"),
    [
        ({"can_translate": False}, "translate", "without translation data.*small, medium"),
        ({"can_translate": False, "languages": ["en"]}, "translate", "English-only"),
        ({"can_time_words": False}, "word_times", "cross-attention.*cuda"),
    ],
)
def test_what_the_engine_cannot_do_is_refused_with_the_reason(idle, ready, asked, said):
    idle.behave(ready=ready)
    status = idle.start("--no-input").status()
    assert (status.state, status.sources) == ("ready", [])
    with pytest.raises(RefusedError, match=said) as refusal:
        idle.ask(Transcribe(**{asked: True}), Transcribed, bytes(400))
    assert idle.stop() == 0

    own = {"sources": {"default": {asked: True}}} if asked == "translate" else {asked: True}
    idle.configure(**own)
    assert idle.launch().process.wait() == 1
    assert idle.log.splitlines()[-1] == f"edged: {refusal.value}"


def test_wyoming_without_its_package_names_the_extra(idle, monkeypatch):
    monkeypatch.setitem(sys.modules, "wyoming", None)
    monkeypatch.setenv("DOUBLE_DIR", str(idle.folder))
    monkeypatch.setenv("PYTHONPATH", idle.env["PYTHONPATH"])
    folders = {"runtime_dir": str(idle.runtime), "state_dir": str(idle.folder)}
    settings = Settings(wyoming="tcp://127.0.0.1:10300", sources={}, **folders)
    with pytest.raises(EdgedError, match=r"edged\[wyoming\]"):
        asyncio.run(serve(settings, "tests.doubles.worker"))


def test_the_real_engine_times_the_words_of_two_sources(state_dir):
    with Daemon(state_dir, "edged.audio.capture", word_times=True, vocabulary=["Orin"]) as daemon:
        events = daemon.subscribe(since_seconds=600)
        daemon.start(*(f"--input={name}={path_of(name)}" for name in ("door", "weather")))
        for final in only(Final, take(events, Final, 2)):
            assert words(final.text) == words(TEXTS[final.source])
            assert "".join(word.text for word in final.words).strip() == final.text
            length = len(samples_of(final.source)) / SAMPLE_RATE
            assert final.words[0].start < 0.4 and length - 0.6 < final.words[-1].end <= length + 0.1
