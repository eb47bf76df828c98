"""The recent finals, in SQLite. Whatever befalls the file, recording carries on in memory."""

import logging
import os
import secrets
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from edged.config import Settings
from edged.errors import first_line
from edged.protocol import MAX_REPLAYED_FINALS, Final, HistoryStatus, Replay, encode

FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE epoch (id TEXT NOT NULL);
-- `forgotten` is the time of the newest final that is no longer held.
CREATE TABLE sources (name TEXT PRIMARY KEY, seq INTEGER NOT NULL, forgotten REAL NOT NULL);
CREATE TABLE finals (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL,
    event BLOB NOT NULL, UNIQUE (source, seq)
);
CREATE INDEX finals_by_time ON finals (time);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_FAULTS = (sqlite3.Error, OSError, msgspec.DecodeError)
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


class History:
    def __init__(self, settings: Settings) -> None:
        folder = settings.state_folder if settings.history_permanent else settings.runtime_folder
        self._path = folder / "history.db"
        self._aside = folder / "history.db.old"
        self._max_finals = settings.history_max_finals
        self._max_seconds = settings.history_max_hours * 3600
        self._fault = ""
        self._holds_what_is_aside = False
        self.epoch = secrets.token_hex(8)
        self.latest: dict[str, int] = {}
        """Each source's last `seq`."""
        self._database = sqlite3.connect(":memory:")
        try:
            self._open()
        except _FAULTS as error:
            # Finals may have been lost with the file, so their numbers must never be used again.
            self.epoch, self.latest = secrets.token_hex(8), {}
            self._move_to_memory(error, salvage=False)
        self.tidy()

    def status(self) -> HistoryStatus:
        state = "memory" if self._fault else "recording"
        return HistoryStatus(state=state, detail=self._fault, epoch=self.epoch)

    def close(self) -> None:
        self._database.close()

    def record(self, final: Final) -> None:
        def insert() -> None:
            self._database.execute(
                "INSERT INTO finals (source, seq, time, event) VALUES (?, ?, ?, ?)",
                (final.source, final.seq, final.time.timestamp(), encode(final)),
            )
            self._database.execute(
                "INSERT INTO sources VALUES (?, ?, 0) "
                "ON CONFLICT (name) DO UPDATE SET seq = excluded.seq",
                (final.source, final.seq),
            )
            self._prune()

        self._transact(insert)
        self.latest[final.source] = final.seq

    def replay(self, request: Replay) -> tuple[list[Final | range], int]:
        """One page of finals, with a range of `seq` for those no longer held, and where it ends."""
        return self._transact(lambda: self._page(request))

    def tidy(self) -> None:
        """Forgets what is too old, and goes back to the file if it had to be left."""
        self._transact(self._prune)
        with suppress(OSError):
            if self._aside.stat().st_mtime < time.time() - self._max_seconds:
                _remove(self._aside)
        if self._fault:
            with suppress(*_FAULTS):
                self._move_to_file()

    def _open(self) -> None:
        self._database = _connect(self._path)
        (found,) = self._database.execute("PRAGMA user_version").fetchone()
        if found == 0:
            self._start_afresh(self._database)
        elif found != FORMAT:
            raise sqlite3.DatabaseError(f"it has format {found}, and this edged reads {FORMAT}")
        if not (epoch := self._database.execute("SELECT id FROM epoch").fetchone()):
            raise sqlite3.DatabaseError("it was never finished")
        (self.epoch,) = epoch
        self.latest = dict(self._database.execute("SELECT name, seq FROM sources"))

    def _start_afresh(self, database: sqlite3.Connection) -> None:
        database.executescript(_SCHEMA)
        with database:
            database.execute("INSERT INTO epoch VALUES (?)", (self.epoch,))
            rows = [(source, seq, time.time()) for source, seq in self.latest.items()]
            database.executemany("INSERT INTO sources VALUES (?, ?, ?)", rows)

    def _transact(self, action: Callable[[], _Result]) -> _Result:
        try:
            with self._database:
                return action()
        except _FAULTS as error:
            self._move_to_memory(error, salvage=True)
        with self._database:
            return action()

    def _move_to_memory(self, error: Exception, salvage: bool) -> None:
        memory = self._sound_copy() if salvage else None
        self._holds_what_is_aside = memory is not None
        if memory is None:
            memory = sqlite3.connect(":memory:")
            self._start_afresh(memory)
        self._database.close()
        self._database = memory
        # Left in place, the file would hand the next daemon numbers that this one goes on to use.
        with suppress(OSError):
            self._path.replace(self._aside)
            _journal(self._path).replace(_journal(self._aside))
        self._fault = (
            f"Cannot use {self._path} ({first_line(error)}), so finals are kept in memory. "
            "Check the folder's space and permissions."
        )
        _log.error("%s", self._fault)

    def _sound_copy(self) -> sqlite3.Connection | None:
        copy = sqlite3.connect(":memory:")
        with suppress(*_FAULTS):
            # A backup would wait for ever on another program's lock; a read gives up.
            self._database.execute("BEGIN")
            self._database.execute("SELECT id FROM epoch").fetchall()
            self._database.backup(copy)
            for (event,) in copy.execute("SELECT event FROM finals"):
                msgspec.json.decode(event, type=Final)
            is_intact = copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            if is_intact and dict(copy.execute("SELECT name, seq FROM sources")) == self.latest:
                return copy
        copy.close()
        return None

    def _move_to_file(self) -> None:
        draft = self._path.with_name("history.db.new")
        _remove(draft)
        try:
            with closing(_connect(draft)) as copy:
                self._database.backup(copy)
            _remove(self._path)
            draft.replace(self._path)
        finally:
            _remove(draft)
        try:
            database = _connect(self._path)
        except _FAULTS:
            self._path.unlink()
            raise
        self._database.close()
        self._database, self._fault = database, ""
        _log.info("Recording finals in %s again", self._path)
        if self._holds_what_is_aside:
            _remove(self._aside)

    def _prune(self) -> None:
        # Ids rise by one, and only the lowest are ever deleted.
        (expired,) = self._database.execute(
            "SELECT max(coalesce((SELECT max(id) FROM finals) - ?, 0), "
            "coalesce((SELECT max(id) FROM finals INDEXED BY finals_by_time WHERE time < ?), 0))",
            (self._max_finals, time.time() - self._max_seconds),
        ).fetchone()
        rows = self._database.execute("SELECT time, source FROM finals WHERE id <= ?", (expired,))
        if forgotten := rows.fetchall():
            self._database.executemany("UPDATE sources SET forgotten = ? WHERE name = ?", forgotten)
            self._database.execute("DELETE FROM finals WHERE id <= ?", (expired,))

    def _page(self, request: Replay) -> tuple[list[Final | range], int]:
        through = self.latest.get(request.source, 0)
        if request.through is not None:
            through = min(through, request.through)
        after = request.after
        if request.within_seconds is not None:
            after = max(after, self._last_before(request.source, request.within_seconds))
        rows = self._database.execute(
            "SELECT event FROM finals WHERE source = ? AND seq > ? AND seq <= ? "
            "ORDER BY seq LIMIT ?",
            (request.source, after, through, MAX_REPLAYED_FINALS),
        ).fetchall()
        page: list[Final | range] = []
        for (event,) in rows:
            final = msgspec.json.decode(event, type=Final)
            page += [range(after + 1, final.seq), final]
            after = final.seq
        if len(rows) == MAX_REPLAYED_FINALS:
            through = after
        page.append(range(after + 1, through + 1))
        return [entry for entry in page if entry], through

    def _last_before(self, source: str, age_seconds: float) -> int:
        """The highest `seq` known to be older than that."""
        (seq,) = self._database.execute(
            "SELECT coalesce("
            " (SELECT max(seq) FROM finals WHERE source = :source AND time < :cutoff),"
            " (SELECT coalesce((SELECT min(seq) - 1 FROM finals WHERE source = :source), seq)"
            "  FROM sources WHERE name = :source AND forgotten < :cutoff), 0)",
            {"source": source, "cutoff": time.time() - age_seconds},
        ).fetchone()
        return int(seq)


def _journal(path: Path) -> Path:
    """Left behind by a failed write. SQLite would roll it into the next file of the same name."""
    return path.with_name(f"{path.name}-journal")


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _journal(path).unlink(missing_ok=True)


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    # SQLite would create it readable by all.
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    # The event loop waits while another program holds a lock.
    database = sqlite3.connect(path, timeout=0.2)
    database.execute("PRAGMA secure_delete = ON")
    # In KiB. The kernel holds the file's pages already.
    database.execute("PRAGMA cache_size = -128")
    return database
