"""The default log: one SQLite file for every session of a home."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from token_optimizer import diagnostics, forks
from token_optimizer.errors import CorruptLog, LogError
from token_optimizer.stores.encoding import FORMAT, dump, load, record_of
from token_optimizer.stores.files import bytes_in, make_private_folder, open_private
from token_optimizer.values import Event, Record
from token_optimizer.values.stores import News

BUSY_SECONDS = 5.0
REST_SECONDS = 30.0
"""How long to stop trying a log that stayed locked, so that not every step waits for it."""

_SCHEMA = (
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY, created REAL NOT NULL, updated REAL NOT NULL,
        header BLOB NOT NULL, figures BLOB NOT NULL)""",
    """CREATE TABLE events (
        session TEXT NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
        inherited INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (session, seq))""",
    "CREATE INDEX replies ON events (data) WHERE kind = 'reply'",
    f"PRAGMA user_version = {FORMAT}",
)
_SEQ = "(SELECT coalesce(max(seq), 0) FROM events WHERE session = id)"
_RECORDS = f"SELECT id, created, updated, {_SEQ}, header, figures FROM sessions"
_EVENTS = """SELECT kind, data, time, seq, inherited FROM events
    WHERE session = ? AND seq > ? AND kind = coalesce(?, kind) ORDER BY seq"""
_UNWRITABLE = (
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY),
)


class SqliteLog:
    """A `Log` whose file is made at the first write. With no home it lives in memory."""

    def __init__(self, home: Path | None = None) -> None:
        self.path = home and home / "token-optimizer/sessions.sqlite3"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._resting_until = 0.0
        forks.watch(self)

    def read(self, session: str, known: Record | None = None) -> News:
        with self._reading() as database, database:
            database.execute("BEGIN")
            return _news(database, session, known)

    def append(
        self, known: Record | None, record: Record, events: Sequence[Event[Any]]
    ) -> News | None:
        id, figures = record.id, dump(record.figures)
        rows = [(id, e.seq, e.time, e.kind, e.inherited, dump(e.data)) for e in events]
        with self._writing() as database, database:
            database.execute("BEGIN IMMEDIATE")
            if known:
                change = "UPDATE sessions SET updated = ?, figures = ? WHERE id = ?"
                change += f" AND {_SEQ} = ? AND updated = ?"
                values: tuple[Any, ...] = (record.updated, figures, id, *known.version)
            else:
                change = "INSERT OR IGNORE INTO sessions VALUES (?, ?, ?, ?, ?)"
                values = (id, record.created, record.updated, dump(record.header), figures)
            if not database.execute(change, values).rowcount:
                return _news(database, id, known)
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
            return None

    def record(self, session: str) -> Record | None:
        with self._reading() as database:
            return _record(database, session)

    def records(self, prefix: str = "") -> list[Record]:
        query = f"{_RECORDS} WHERE substr(id, 1, length(?1)) = ?1 ORDER BY updated DESC"
        with self._reading() as database:
            return [record_of(*row) for row in database.execute(query, [prefix])]

    def events(self, session: str, after: int = 0, kind: str | None = None) -> list[Event[Any]]:
        with self._reading() as database:
            return _events(database, session, after, kind)

    def session_of_reply(self, reply: str) -> str | None:
        query = """SELECT session FROM events WHERE kind = 'reply' AND data = ?
            ORDER BY rowid DESC LIMIT 1"""
        with self._reading() as database:
            rows = database.execute(query, [dump({"id": reply})]).fetchall()
            return str(rows[0][0]) if rows else None

    def delete(self, records: Sequence[Record]) -> None:
        """Delete these sessions, leaving none of their bytes in the database or its side files."""
        with self._writing() as database:
            database.execute("PRAGMA secure_delete = ON")
            for each in records:
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    same = "DELETE FROM sessions WHERE id = ? AND created = ?"
                    if database.execute(same, (each.id, each.created)).rowcount:
                        database.execute("DELETE FROM events WHERE session = ?", [each.id])
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def space(self) -> dict[str, int]:
        return {str(self.path): bytes_in(self._files())} if self.path else {}

    def shrink(self) -> None:
        """Give the space of deleted sessions back to the file system, if there is room to."""
        with suppress(LogError), self._writing() as database:
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def destroy(self) -> None:
        self.close()
        for path in self._files():
            path.unlink()

    def close(self) -> None:
        with self._lock:
            if self._connection and self.path:
                self._connection.close()
                self._connection = None

    def before_fork(self) -> None:
        """Close the connection: a child that inherited it would believe that it holds its locks."""
        self._lock.acquire()
        self.close()

    def after_fork(self) -> None:
        self._lock.release()

    in_child = after_fork

    def _files(self) -> list[Path]:
        return list(self.path.parent.glob(f"{self.path.name}*")) if self.path else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            yield self._connected()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if self._connection or not self.path or (passing := self._stand_in(self.path)) is None:
                yield self._connected()
            else:
                with closing(passing):
                    yield passing

    def _stand_in(self, path: Path) -> sqlite3.Connection | None:
        """A temporary connection for one read, or None if the usual one works.

        It is an empty log if there is no file, or the file opened as immutable if the disk is full.
        """
        if not os.path.exists(path):  # noqa: PTH110 - never raises
            return SqliteLog()._connected()
        try:
            self._connected()
        except sqlite3.OperationalError as error:
            if _code(error) not in _UNWRITABLE:
                raise
            uri = f"{path.as_uri()}?immutable=1"
            return self._checked(sqlite3.connect(uri, uri=True, isolation_level=None))
        return None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if time.monotonic() < self._resting_until:
            raise LogError(f"the session log {self.path} cannot be used: database is locked")
        try:
            yield
        except UnicodeEncodeError as error:
            raise LogError("no session has such an id") from error
        except (sqlite3.Error, OSError, ValueError) as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                self._resting_until = time.monotonic() + REST_SECONDS
            cause = error if isinstance(error, sqlite3.Error) else diagnostics.describe(error)
            message = f"the session log {self.path} cannot be used: {cause}"
            if type(error) is sqlite3.DatabaseError or isinstance(error, ValueError):
                advice = "move it away to start a new one; the archive does not depend on it"
                raise CorruptLog(f"{message}; {advice}") from error
            raise LogError(message) from error

    def _connected(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        if self.path and not os.path.exists(self.path):  # noqa: PTH110
            # SQLite gives its side files the mode of the database.
            make_private_folder(self.path.parent)
            open_private(self.path, "ab").close()
        database = sqlite3.connect(
            self.path or ":memory:",
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            _set_up(database)
            self._connection = self._checked(database)
        except BaseException:
            database.close()
            raise
        return database

    def _checked(self, database: sqlite3.Connection) -> sqlite3.Connection:
        if (version := _format(database)) != FORMAT:
            database.close()
            advice = "upgrade to read it" if version > FORMAT else "it needs a disk to migrate on"
            raise LogError(f"the session log {self.path} has format {version}; {advice}")
        return database


def _record(database: sqlite3.Connection, session: str) -> Record | None:
    rows = database.execute(f"{_RECORDS} WHERE id = ?", [session]).fetchall()
    return record_of(*rows[0]) if rows else None


def _events(
    database: sqlite3.Connection, session: str, after: int, kind: str | None = None
) -> list[Event[Any]]:
    rows = database.execute(_EVENTS, (session, after, kind))
    return [Event(row[0], load(row[1]), row[2], row[3], bool(row[4])) for row in rows]


def _news(database: sqlite3.Connection, session: str, known: Record | None) -> News:
    record = _record(database, session)
    if record is None or (known and known.version == record.version):
        return record, []
    return record, _events(database, session, known.seq - 1 if known else 0)


def _format(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _set_up(database: sqlite3.Connection) -> None:
    # A commit survives a killed process without a sync. After a power cut the newest
    # decisions may be gone; they are made again, and the archive is synced regardless.
    database.execute("PRAGMA synchronous = NORMAL")
    if _format(database) == 0:
        _switch_to_wal(database)
    if _format(database) < FORMAT:
        # In one transaction, so that a process that is killed leaves the file as it was.
        with database:
            database.execute("BEGIN IMMEDIATE")
            for statement in _SCHEMA if _format(database) == 0 else ():
                database.execute(statement)
            if _format(database) == 1:
                _migrate(database)


def _migrate(database: sqlite3.Connection) -> None:
    from token_optimizer.stores.format_1 import upgraded

    for (session,) in database.execute("SELECT id FROM sessions").fetchall():
        query = "SELECT rowid, kind, data FROM events WHERE session = ? ORDER BY seq"
        rows = database.execute(query, (session,)).fetchall()
        events = upgraded((kind, load(data)) for _, kind, data in rows)
        changes = [(dump(data), row[0]) for row, data in zip(rows, events, strict=True)]
        database.executemany("UPDATE events SET data = ? WHERE rowid = ?", changes)
    database.execute(f"PRAGMA user_version = {FORMAT}")


def _switch_to_wal(database: sqlite3.Connection) -> None:
    """Turn on WAL mode, retrying because this statement does not wait for a busy database."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
