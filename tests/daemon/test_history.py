import os
import resource
import sqlite3
import stat
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone

import msgspec
import pytest

from edged.client import Final
from edged.config import Settings
from edged.daemon.history import History
from edged.daemon.publisher import Publisher
from edged.jobs import Transcript
from edged.protocol import Replay, Replayed
from tests.rigs.daemon import only, take, until


@pytest.fixture
def settings(tmp_path):
    return Settings(runtime_dir=str(tmp_path / "run"), state_dir=str(tmp_path / "state"))


def record(history, count, age=0, source="mic"):
    for _ in range(count):
        history.record(
            Final(
                host="h",
                run="r",
                source=source,
                utterance="u",
                language="en",
                text="a secret " * 10,
                confidence=1,
                start=0,
                end=1,
                epoch=history.epoch,
                seq=history.latest.get(source, 0) + 1,
                time=datetime.now(timezone.utc) - timedelta(seconds=age),
            )
        )


def held(history, **request):
    page, _ = history.replay(Replay(source="mic", **request))
    return [entry if isinstance(entry, range) else entry.seq for entry in page]


@contextmanager
def no_file_grows_past(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_final_is_recorded_before_it_is_published(settings):
    on_disk = []

    def broadcast(_):
        with closing(sqlite3.connect(settings.runtime_folder / "history.db")) as database:
            on_disk.extend(database.execute("SELECT seq FROM finals"))

    with closing(History(settings)) as history:
        Publisher(history, broadcast).final("mic", "u", Transcript("Stop.", "en", 1, ()), 0, 1)
    assert on_disk == [(1,)]


@pytest.mark.parametrize("permanent", [False, True])
def test_it_is_private_and_reaches_the_disk_only_when_asked(settings, tmp_path, permanent):
    with closing(History(msgspec.structs.replace(settings, history_permanent=permanent))):
        (file,) = tmp_path.glob("*/*")
    assert file.parent.name == ("state" if permanent else "run")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_it_is_bounded_by_count(settings):
    with closing(History(msgspec.structs.replace(settings, history_max_finals=3))) as history:
        record(history, 5)
        assert held(history) == [range(1, 3), 3, 4, 5]
        record(history, 3, source="other")
        assert held(history, after=1) == [range(2, 6)]


def test_what_is_too_old_is_erased_and_numbering_goes_on(settings):
    with closing(History(settings)) as history:
        record(history, 2, age=7200)
    with closing(History(msgspec.structs.replace(settings, history_max_hours=1))) as history:
        assert b"secret" not in (settings.runtime_folder / "history.db").read_bytes()
        record(history, 1)
        assert held(history) == held(history, within_seconds=9000) == [range(1, 3), 3]
        assert held(history, within_seconds=5000) == [3]


def test_replay_by_age_and_in_pages(settings):
    with closing(History(settings)) as history:
        record(history, 200, age=600)
        record(history, 2)
        assert held(history, within_seconds=300) == [201, 202]
        assert history.replay(Replay(source="mic"))[1] == 200
        assert held(history, after=200, through=201) == [201]


def test_a_write_that_could_not_be_rolled_back_does_not_damage_the_next_file(settings):
    with closing(History(settings)) as history:
        record(history, 200)
        with no_file_grows_past(40_000):
            record(history, 1)
        record(history, 1)
        history.tidy()
        record(history, 1)
        assert history.status().state == "recording"
        assert held(history, after=200) == [201, 202, 203]


def test_a_full_disk_loses_nothing_and_the_file_returns_with_the_space(settings):
    with closing(History(settings)) as history:
        with no_file_grows_past(40_000):
            record(history, 100)
            history.tidy()
            assert history.status().state == "memory"
        history.tidy()
        assert history.status().state == "recording"
    with closing(History(settings)) as reopened:
        assert (reopened.epoch, held(reopened)) == (history.epoch, list(range(1, 101)))
    assert [file.name for file in settings.runtime_folder.iterdir()] == ["history.db"]


def test_numbers_used_in_memory_are_never_used_again(settings):
    with closing(History(settings)) as history, no_file_grows_past(40_000):
        record(history, 100)
    with closing(History(settings)) as reopened:
        assert reopened.epoch != history.epoch


def test_another_programs_lock_does_not_stop_recording(settings):
    with closing(History(settings)) as history:
        with closing(sqlite3.connect(settings.runtime_folder / "history.db")) as reader:
            record(history, 1)
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM finals").fetchall()
            record(history, 1)
        assert held(history) == [1, 2]


def test_a_later_format_is_set_aside_unharmed(settings):
    path = settings.runtime_folder / "history.db"
    History(settings).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    original = path.read_bytes()
    with closing(History(settings)) as history:
        record(history, 1)
        assert held(history) == [1]
        aside = path.with_name("history.db.old")
        assert aside.read_bytes() == original
        os.utime(aside, (0, 0))
        history.tidy()
        assert not aside.exists()


def test_live_transcription_outlasts_damage_and_a_full_disk(idle):
    idle.runtime.mkdir()
    path = idle.runtime / "history.db"
    path.write_bytes(b"not a database" * 100)
    daemon = idle.start()
    events = daemon.join()
    daemon.say("door")
    seen = take(events, Final)

    path.write_bytes(b"\xff" * path.stat().st_size)
    unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (8192, unlimited[1]))
    daemon.say("door")
    seen += take(events, Final)
    assert [final.seq for final in only(Final, seen)] == [1, 2]
    status = daemon.status()
    assert (status.state, status.history.state) == ("degraded", "memory")
    gap, final = daemon.ask(Replay(source="default"), Replayed).events
    assert (gap.reason, gap.first_seq, gap.last_seq, final) == ("history", 1, 1, seen[-1])

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
    until(lambda: daemon.status().state == "ready")


def test_a_history_from_before_word_times_replays_whole(settings):
    event = {"type": "final", "v": 1, "host": "h", "run": "r", "source": "mic", "utterance": "r-1"}
    event |= {"time": "2026-03-01T09:30:02Z", "text": "Stop.", "language": "en", "confidence": 0.8}
    event |= {"start": 1.0, "end": 1.5, "epoch": "876c", "seq": 1}
    settings.runtime_folder.mkdir()
    with closing(sqlite3.connect(settings.runtime_folder / "history.db")) as database, database:
        database.executescript("""
            CREATE TABLE epoch (id TEXT NOT NULL);
            CREATE TABLE sources (
                name TEXT PRIMARY KEY, seq INTEGER NOT NULL, forgotten REAL NOT NULL);
            CREATE TABLE finals (
                id INTEGER PRIMARY KEY, source TEXT NOT NULL, seq INTEGER NOT NULL,
                time REAL NOT NULL, event BLOB NOT NULL, UNIQUE (source, seq));
            CREATE INDEX finals_by_time ON finals (time);
            PRAGMA user_version = 1;
            INSERT INTO epoch VALUES ('876c');
            INSERT INTO sources VALUES ('mic', 1, 0);
        """)
        row = datetime.now(timezone.utc).timestamp(), msgspec.json.encode(event)
        database.execute("INSERT INTO finals VALUES (1, 'mic', 1, ?, ?)", row)
    with closing(History(settings)) as history:
        record(history, 1)
        assert (history.status().state, history.epoch) == ("recording", "876c")
        (old, new), _ = history.replay(Replay(source="mic"))
    assert msgspec.to_builtins(old) == event | {"words": None} and new.seq == 2
