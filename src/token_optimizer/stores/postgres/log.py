"""The log in PostgreSQL: a row for each session, and one for each append, with its events."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import zstandard

from token_optimizer.errors import CorruptLog
from token_optimizer.stores.encoding import dump, load, record_of
from token_optimizer.stores.postgres import archive
from token_optimizer.stores.postgres.archive import SLOW_SECONDS, PostgresArchive
from token_optimizer.stores.postgres.connections import Connections
from token_optimizer.values import Event, Record
from token_optimizer.values.events import REPLY
from token_optimizer.values.messages import encode
from token_optimizer.values.stores import News

_RECORDS = "SELECT id, created, updated, seq, header, figures FROM token_optimizer_sessions"
# Selects the session's row, then its rows of events, unless the reader is up to date.
_NEWS = """
    SELECT 0, created, updated, seq, header, figures FROM token_optimizer_sessions
    WHERE id = %(id)s AND {wanted}
    UNION ALL
    SELECT last_seq, NULL, NULL, NULL, events, NULL FROM token_optimizer_events
    WHERE session = %(id)s AND last_seq >= %(seq)s AND {wanted} AND NOT EXISTS (
        SELECT FROM token_optimizer_sessions
        WHERE id = %(id)s AND seq = %(seq)s AND updated = %(updated)s)"""
# A statement that we have stopped waiting for must not take effect later.
_IN_TIME = "clock_timestamp() < to_timestamp(%(deadline)s)"
_UPDATE = f"""
    UPDATE token_optimizer_sessions SET seq = %(last)s, updated = %(now)s, figures = %(figures)s
    WHERE id = %(id)s AND seq = %(seq)s AND updated = %(updated)s AND {_IN_TIME} RETURNING id"""
_INSERT = """
    INSERT INTO token_optimizer_sessions
    VALUES (%(id)s, %(created)s, %(now)s, %(last)s, %(header)s, %(figures)s)
    ON CONFLICT DO NOTHING RETURNING id"""
_EVENTS = """
    added AS (INSERT INTO token_optimizer_events SELECT id, %(last)s, %(events)s FROM target)"""
_REPLIES = """
    named AS (
        INSERT INTO token_optimizer_replies
        SELECT digest, id FROM target, unnest(%(replies)b::bytea[]) AS digest
        ON CONFLICT (digest) DO UPDATE SET session = excluded.session)"""
_DELETE = """
    WITH gone AS (
        DELETE FROM token_optimizer_sessions
        WHERE (id, created) IN (SELECT * FROM unnest(%(ids)s::text[], %(times)s::float8[]))
        RETURNING id)
    UPDATE token_optimizer_archives SET is_spared = true WHERE session IN (SELECT id FROM gone)"""


class PostgresLog:
    def __init__(self, connections: Connections, texts: PostgresArchive) -> None:
        self._connections, self._run, self._archive = connections, connections.run, texts
        self.together = texts.holding_back
        """A context in which a session's texts are stored in one statement with its events."""

    def read(self, session: str, known: Record | None = None) -> News:
        if "\0" in session:
            return None, []
        rows = self._run(_NEWS.format(wanted="true"), _version(session, known))
        return self._news(session, known, rows)

    def append(
        self, known: Record | None, record: Record, events: Sequence[Event[Any]]
    ) -> News | None:
        texts = self._archive.held_back(record.id) or {}
        replies = sorted({_digest(each.data["id"]) for each in events if each.kind == REPLY})
        listed = [[each.kind, each.data, each.time, each.seq, each.inherited] for each in events]
        values = _version(record.id, known) | {
            "created": record.created,
            "now": record.updated,
            "last": record.seq,
            "header": None if known else dump(record.header),
            "parent": record.header["parent"],
            "figures": dump(record.figures),
            "events": zstandard.compress(dump(listed), 1),
            "replies": replies,
            **archive.values_of(texts),
        }
        query = _append(known is None, bool(replies), bool(texts))
        rows = self._run(query, values, archive.patience_for(texts))
        if rows and rows[0][0] < 0:
            texts.clear()
            return None
        return self._news(record.id, known, rows)

    def record(self, session: str) -> Record | None:
        found = [] if "\0" in session else self._records("WHERE id = %(text)s", session)
        return found[0] if found else None

    def records(self, prefix: str = "") -> list[Record]:
        clause = "WHERE starts_with(id, %(text)s) ORDER BY updated DESC"
        return self._records(clause, prefix, 30)

    def events(self, session: str, after: int = 0, kind: str | None = None) -> list[Event[Any]]:
        _, events = self.read(session)
        return [each for each in events if each.seq > after and kind in (None, each.kind)]

    def session_of_reply(self, reply: str) -> str | None:
        query = "SELECT session FROM token_optimizer_replies WHERE digest = %(digest)s"
        return next((str(id) for (id,) in self._run(query, {"digest": _digest(reply)})), None)

    def delete(self, records: Sequence[Record]) -> None:
        values = {"ids": [each.id for each in records], "times": [each.created for each in records]}
        self._run(_DELETE, values, SLOW_SECONDS)
        self._archive.sweep()

    def space(self) -> dict[str, int]:
        return archive.space_of(self._connections, "sessions", "events", "replies")

    def close(self) -> None:
        self._connections.close()

    def _records(self, clause: str, text: str, *patience: float) -> list[Record]:
        rows = self._run(f"{_RECORDS} {clause}", {"text": text}, *patience)
        with self._decoding():
            return [record_of(*row) for row in rows]

    def _news(self, session: str, known: Record | None, rows: list[Any]) -> News:
        if not rows:
            return None, []
        first, *appends = sorted(rows, key=lambda row: row[0])
        with self._decoding():
            listed = (each for row in appends for each in load(zstandard.decompress(row[4])))
            events = [Event(*each) for each in listed if each[3] >= (known.seq if known else 0)]
            return record_of(session, *first[1:]), events

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, zstandard.ZstdError) as error:
            raise CorruptLog(f"a session in {self._connections.place} is damaged") from error


@cache
def _append(is_new: bool, has_replies: bool, has_texts: bool) -> str:
    """The SQL of an append. It returns one row numbered -1 on success, else what has changed.

    As in SQLite, only texts wait for the disk: decisions that a crash loses are made again.
    """
    steps = [f"target AS ({_INSERT if is_new else _UPDATE})", _EVENTS]
    steps += [_REPLIES] * has_replies + [archive.START] * is_new + [archive.SAVE] * has_texts
    unhurried = "" if has_texts else "WHERE set_config('synchronous_commit', 'off', true) <> ''"
    news = _NEWS.format(wanted="NOT EXISTS (SELECT FROM target)")
    stored = f"SELECT -1, NULL, NULL, NULL, NULL, NULL FROM target {unhurried}"
    return f"WITH {', '.join(steps)} {news} UNION ALL {stored}"


def _version(session: str, known: Record | None) -> dict[str, Any]:
    seq, updated = known.version if known else (0, 0.0)
    return {"id": session, "seq": seq, "updated": updated}


def _digest(reply: str) -> bytes:
    return hashlib.sha256(encode(reply)).digest()[:16]
