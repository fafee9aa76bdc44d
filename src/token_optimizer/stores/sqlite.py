"""The session log: one SQLite file for every session of a home."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from token_optimizer import diagnostics
from token_optimizer.errors import LogError
from token_optimizer.loader.context import Context
from token_optimizer.stores.files import make_private_folder, open_private
from token_optimizer.values.log import Event
from token_optimizer.values.messages import decode, encode

FORMAT = 2
BUSY_SECONDS = 5.0
REST_SECONDS = 30.0
"""How long a log that stayed locked is left alone, so that every step does not wait for it."""

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), skipkeys=True, default=repr)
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


class CorruptLog(LogError):
    """The file is damaged, so waiting will not help."""


@dataclass(frozen=True)
class Record:
    """A session's row."""

    id: str
    created: float
    updated: float
    header: Mapping[str, Any]
    """What it started with: parent, fork, provider, model, frozen settings and tools."""
    figures: Mapping[str, Any]
    """Each projection's version and state, as of the last event."""
    home: Path

    @property
    def labels(self) -> Mapping[str, str]:
        labels: Mapping[str, str] = self.header.get("labels", {})
        return labels

    @property
    def archive_root(self) -> Path:
        return self.home / str(self.header["settings"]["archiveRoot"])


class SqliteLog:
    """Opens on first use, and raises only `LogError`. With no context it lives in memory."""

    provides = "sessionLog"

    def __init__(self, context: Context | None = None) -> None:
        self._home = context.settings.home if context else Path()
        self.path = self._home / "token-optimizer/sessions.sqlite3" if context else None
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._pid = os.getpid()
        self._resting_until = 0.0

    @property
    def exists(self) -> bool:
        """Whether there is anything to read. Any use but `records` would create the file."""
        return self.path is None or os.path.exists(self.path)  # noqa: PTH110 - never raises

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. Everything written inside is stored together, or not at all."""
        with self._database() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield

    def record(self, session: str) -> Record | None:
        return next(iter(self._records("WHERE id = ?", session)), None)

    def records(self) -> list[Record]:
        """Every session, the most recently used first."""
        return self._records("ORDER BY updated DESC") if self.exists else []

    def events(self, session: str, after: int = 0, kind: str | None = None) -> list[Event[Any]]:
        query = """SELECT kind, data, time, seq, inherited FROM events
            WHERE session = ? AND seq > ? AND kind = coalesce(?, kind) ORDER BY seq"""
        with self._database() as database:
            rows = database.execute(query, (session, after, kind))
            return [Event(row[0], _load(row[1]), row[2], row[3], bool(row[4])) for row in rows]

    def session_of_reply(self, reply: str) -> str | None:
        """The session that got the reply to which its provider gave this id."""
        query = "SELECT session FROM events WHERE kind = 'reply' AND data = ? ORDER BY rowid DESC"
        with self._database() as database:
            row = database.execute(query, (_dump({"id": reply}),)).fetchone()
            return str(row[0]) if row else None

    def append(
        self,
        session: str,
        header: Mapping[str, Any],
        events: Iterable[Event[Any]],
        figures: Mapping[str, Any],
    ) -> None:
        """Store events and the figures after them, and `header` if the session has no row."""
        rows = [(session, e.seq, e.time, e.kind, e.inherited, _dump(e.data)) for e in events]
        now, state = time.time(), _dump(figures)
        with self._database() as database:
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
            update = "UPDATE sessions SET updated = ?, figures = ? WHERE id = ?"
            if not database.execute(update, (now, state, session)).rowcount:
                row = (session, now, now, _dump(header), state)
                database.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", row)

    def created(self, session: str) -> float | None:
        """When the session's row was made, which tells whether it has been purged since."""
        with self._database() as database:
            row = database.execute("SELECT created FROM sessions WHERE id = ?", (session,))
            return next((float(created) for (created,) in row.fetchall()), None)

    def delete(self, sessions: Iterable[str]) -> None:
        """Remove sessions, and leave none of their bytes in the file or beside it."""
        with self._database() as database:
            database.execute("PRAGMA secure_delete = ON")
            for session in sessions:
                with self.transaction():
                    database.execute("DELETE FROM events WHERE session = ?", (session,))
                    database.execute("DELETE FROM sessions WHERE id = ?", (session,))
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self) -> None:
        """Give the space of deleted sessions back to the file system."""
        with self._database() as database:
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def destroy(self) -> None:
        self.close()
        for path in self.path.parent.glob(f"{self.path.name}*") if self.path else ():
            path.unlink()

    def close(self) -> None:
        with self._lock:
            if self._connection and self.path:
                self._connection.close()
                self._connection = None

    def _records(self, clause: str, *values: str) -> list[Record]:
        with self._database() as database:
            rows = database.execute(f"SELECT * FROM sessions {clause}", values)
            return [
                Record(row[0], row[1], row[2], _load(row[3]), _load(row[4]), self._home)
                for row in rows
            ]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if time.monotonic() < self._resting_until:
                raise LogError(f"the session log {self.path} cannot be used: database is locked")
            try:
                # SQLite forbids carrying a connection across a fork.
                if self._connection is None or (self.path and self._pid != os.getpid()):
                    self._connection, self._pid = self._connect(), os.getpid()
                yield self._connection
            except (sqlite3.Error, OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
                if _is_busy(error):
                    self._resting_until = time.monotonic() + REST_SECONDS
                cause = error if isinstance(error, sqlite3.Error) else diagnostics.describe(error)
                message = f"the session log {self.path} cannot be used: {cause}"
                if type(error) is sqlite3.DatabaseError or isinstance(error, ValueError):
                    advice = "move it away to start a new one; the archive does not depend on it"
                    raise CorruptLog(f"{message}; {advice}") from error
                raise LogError(message) from error

    def _connect(self) -> sqlite3.Connection:
        if self.path and not self.exists:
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
            self._set_up(database)
        except BaseException:
            database.close()
            raise
        return database

    def _set_up(self, database: sqlite3.Connection) -> None:
        # A commit survives a killed process without a sync. After a power cut the newest
        # decisions may be gone; they are made again, and the archive is synced regardless.
        database.execute("PRAGMA synchronous = NORMAL")
        if database.execute("PRAGMA user_version").fetchone()[0] == 0:
            _switch_to_wal(database)
            with database:
                database.execute("BEGIN IMMEDIATE")
                if database.execute("PRAGMA user_version").fetchone()[0] == 0:
                    for statement in _SCHEMA:
                        database.execute(statement)
        if database.execute("PRAGMA user_version").fetchone()[0] == 1:
            _migrate(database)
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise LogError(f"the session log {self.path} has format {version}; upgrade to read it")


def log_of(context: Context) -> SqliteLog | None:
    plugins = context.manager.get_plugins()
    return next((plugin for plugin in plugins if isinstance(plugin, SqliteLog)), None)


def _migrate(database: sqlite3.Connection) -> None:
    """From format 1, in one transaction, so that a process that is killed leaves it as it was."""
    from token_optimizer.stores.format_1 import upgraded

    with database:
        database.execute("BEGIN IMMEDIATE")
        if database.execute("PRAGMA user_version").fetchone()[0] != 1:
            return
        for (session,) in database.execute("SELECT id FROM sessions").fetchall():
            query = "SELECT rowid, kind, data FROM events WHERE session = ? ORDER BY seq"
            rows = database.execute(query, (session,)).fetchall()
            events = upgraded((kind, _load(data)) for _, kind, data in rows)
            changes = [(_dump(data), row[0]) for row, data in zip(rows, events, strict=True)]
            database.executemany("UPDATE events SET data = ? WHERE rowid = ?", changes)
        database.execute(f"PRAGMA user_version = {FORMAT}")


def _switch_to_wal(database: sqlite3.Connection) -> None:
    """This one statement does not wait for a busy database by itself."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _dump(value: Any) -> bytes:
    # Escaping would join two lone surrogates into one character, and change a stored form.
    # A plugin's value that is not JSON must not cost the decisions that are stored with it.
    return encode(_ENCODER.encode(value))


def _load(data: bytes) -> Any:
    return json.loads(decode(data))
