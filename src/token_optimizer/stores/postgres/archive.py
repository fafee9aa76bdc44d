"""The archive in PostgreSQL: compressed texts, by session and hash."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import zstandard

from token_optimizer.errors import ArchiveError
from token_optimizer.stores import ids
from token_optimizer.stores.postgres.connections import WAIT_SECONDS, Connections
from token_optimizer.values import Agent, Artifact, Holding
from token_optimizer.values.messages import encode

SLOW_SECONDS = 600
"""The timeout for the statements of a purge or a report, which no request waits for."""
_BYTES_A_SECOND = 5e6
_SENT_AGAIN_BELOW = 100_000

# Both SQL fragments need a table `target` with the session's `id`.
START = """
    ancestor AS (
        INSERT INTO token_optimizer_archives (session, is_spared)
        SELECT %(parent)s::text, true FROM target WHERE %(parent)s::text <> id
        ON CONFLICT DO NOTHING),
    started AS (
        INSERT INTO token_optimizer_archives AS old (session, parent)
        SELECT id, %(parent)s::text FROM target
        ON CONFLICT (session) DO UPDATE
        SET is_spared = false, parent = coalesce(old.parent, excluded.parent)
        WHERE old.is_spared)"""
SAVE = """
    saved AS (
        INSERT INTO token_optimizer_texts AS old (session, digest, text)
        SELECT id, new.* FROM target, unnest(%(digests)b::bytea[], %(texts)b::bytea[]) AS new
        ON CONFLICT (session, digest) DO UPDATE SET text = excluded.text
        WHERE old.text <> excluded.text)"""
_TARGET = "WITH target AS (SELECT %(id)s::text AS id)"
_LINEAGE = """
    WITH RECURSIVE lineage (session, depth) AS (
        SELECT %(id)s::text COLLATE "C", 1
        UNION ALL
        SELECT coalesce(
            CASE WHEN depth = 1 THEN %(parent)s::text END,
            (SELECT parent FROM token_optimizer_archives a WHERE a.session = lineage.session)
        ), depth + 1 FROM lineage WHERE session IS NOT NULL AND depth < %(depth)s)"""
_LOAD = f"""{_LINEAGE}
    SELECT DISTINCT ON (digest) digest, CASE WHEN length(text) < %(most)s THEN text END
    FROM lineage JOIN token_optimizer_texts USING (session)
    WHERE digest BETWEEN %(low)s AND %(high)s ORDER BY digest, depth LIMIT 2"""

Texts = dict[bytes, bytes]
"""Compressed, by digest."""
_held: ContextVar[tuple[object, str, Texts] | None] = ContextVar("held", default=None)


class PostgresArchive:
    def __init__(self, connections: Connections) -> None:
        self._connections, self._run = connections, connections.run
        self._large = lru_cache(maxsize=2)(self._fetch_large)

    @contextmanager
    def holding_back(self, agent: Agent) -> Iterator[None]:
        """Buffer the session's texts, so that its log can store them together with its events."""
        token = _held.set((self, agent.id, texts := Texts()))
        try:
            yield
        finally:
            _held.reset(token)
        self._write(agent, texts)

    def held_back(self, session: str) -> Texts | None:
        held = _held.get()
        return held[2] if held and held[:2] == (self, session) else None

    def start(self, agent: Agent) -> None:
        """Do nothing: the log records the parent with a new session, and so does `save`."""

    def save(self, agent: Agent, texts: Sequence[str]) -> list[str]:
        named = [(hashlib.sha256(data).digest(), data) for data in map(encode, texts)]
        packed = {digest: zstandard.compress(data) for digest, data in named}
        if (waiting := self.held_back(agent.id)) is None:
            self._write(agent, packed)
        else:
            waiting |= packed
        return [f"sha256:{digest.hex()}" for digest, _ in named]

    def load(self, agent: Agent, spill_id: str) -> Artifact:
        for digest, text in (self.held_back(agent.id) or {}).items():
            if digest.hex().startswith(ids.digits_of(spill_id)):
                return _artifact(digest, text)
        return self._load(agent.id, agent.parent, ids.MAX_LINEAGE, spill_id)

    def ids(self, agent: Agent) -> Collection[str]:
        query = f"{_LINEAGE} SELECT digest FROM lineage JOIN token_optimizer_texts USING (session)"
        rows = self._run(query, {"id": agent.id, "parent": agent.parent, "depth": ids.MAX_LINEAGE})
        return [f"sha256:{digest.hex()}" for (digest,) in rows]

    def version(self, agent: Agent) -> Hashable:
        """A constant: texts are deleted only with their session, which the log notices."""
        return None

    def holdings(self, known: Sequence[Agent]) -> list[Holding]:
        query = "SELECT session, parent, is_spared FROM token_optimizer_archives"
        return [
            Holding(
                id,
                id,
                parent,
                is_spared,
                written=partial(self._written, id),
                texts=partial(self._sizes, id),
                load=partial(self._load, id, None, 1),
            )
            for id, parent, is_spared in self._run(query, {}, SLOW_SECONDS)
        ]

    def delete(self, going: Sequence[Holding], spared: Sequence[Holding]) -> None:
        """Delete the holdings that have no session in the log.

        The log's own `delete` removes the others, in the same step as their sessions.
        """
        query = """UPDATE token_optimizer_archives a SET is_spared = true
            WHERE session = ANY(%(ids)s::text[])
            AND NOT EXISTS (SELECT FROM token_optimizer_sessions WHERE id = a.session)"""
        self._run(query, {"ids": [each.key for each in (*going, *spared)]}, SLOW_SECONDS)
        self.sweep()

    def sweep(self) -> None:
        """Delete the archives of purged sessions that no descendant needs any more.

        A foreign key protects the parent of a child that has only just started.
        """
        query = """DELETE FROM token_optimizer_archives WHERE is_spared AND session IN (
            SELECT session FROM token_optimizer_archives a WHERE is_spared
            AND NOT EXISTS (SELECT FROM token_optimizer_archives WHERE parent = a.session)
            LIMIT 200) RETURNING 1"""
        self._large.cache_clear()
        while self._run(query, {}, SLOW_SECONDS):
            pass

    def space(self, known: Sequence[Agent]) -> dict[str, int]:
        return space_of(self._connections, "archives", "texts")

    def _write(self, agent: Agent, texts: Texts) -> None:
        if texts:
            values = {"id": agent.id, "parent": agent.parent, **values_of(texts)}
            self._run(f"{_TARGET}, {START}, {SAVE} SELECT", values, patience_for(texts))

    def _load(self, session: str, parent: str | None, depth: int, spill_id: str) -> Artifact:
        """Load a text. A large one is fetched separately and cached, to keep paging linear."""
        digits = ids.digits_of(spill_id)
        low, high = (bytes.fromhex(digits.ljust(64, each)) for each in "0f")
        values = {"id": session, "parent": parent, "depth": depth, "most": _SENT_AGAIN_BELOW}
        digest, text = ids.only(self._run(_LOAD, values | {"low": low, "high": high}))
        return self._large(session, parent, digest) if text is None else _artifact(digest, text)

    def _fetch_large(self, session: str, parent: str | None, digest: bytes) -> Artifact:
        values = {"id": session, "parent": parent, "depth": ids.MAX_LINEAGE, "most": 2**31 - 1}
        return _artifact(*ids.only(self._run(_LOAD, values | {"low": digest, "high": digest})))

    def _written(self, session: str) -> float:
        query = """SELECT extract(epoch FROM greatest(
            (SELECT created FROM token_optimizer_archives WHERE session = %(id)s),
            (SELECT max(written) FROM token_optimizer_texts WHERE session = %(id)s)))::float8"""
        return float(self._run(query, {"id": session})[0][0] or 0)

    def _sizes(self, session: str) -> Mapping[str, int]:
        query = "SELECT digest, length(text) FROM token_optimizer_texts WHERE session = %(id)s"
        return {f"sha256:{d.hex()}": size for d, size in self._run(query, {"id": session})}


def values_of(texts: Texts) -> dict[str, Any]:
    return {"digests": list(texts), "texts": list(texts.values())}


def patience_for(texts: Texts) -> float:
    return WAIT_SECONDS + sum(map(len, texts.values())) / _BYTES_A_SECOND


def space_of(connections: Connections, *tables: str) -> dict[str, int]:
    query = """SELECT sum(pg_total_relation_size(('token_optimizer_' || name)::regclass))::int8
        FROM unnest(%(tables)s::text[]) AS name"""
    return {connections.place: connections.run(query, {"tables": list(tables)})[0][0]}


def _artifact(digest: bytes, text: bytes) -> Artifact:
    try:
        return ids.checked(digest.hex(), zstandard.decompress(text))
    except zstandard.ZstdError:
        raise ArchiveError("the archived text is corrupt: it cannot be decompressed") from None
