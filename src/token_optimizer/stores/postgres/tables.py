"""The tables, and the migration steps that make them. Add a new step; never edit an old one."""

from __future__ import annotations

from typing import Any

import psycopg

from token_optimizer.errors import LogError

STEPS = (
    """
    CREATE TABLE token_optimizer_sessions (
        id text COLLATE "C" PRIMARY KEY, created float8 NOT NULL, updated float8 NOT NULL,
        seq integer NOT NULL, header bytea NOT NULL, figures bytea NOT NULL
    ) WITH (fillfactor = 70);
    CREATE TABLE token_optimizer_events (
        session text COLLATE "C" REFERENCES token_optimizer_sessions ON DELETE CASCADE,
        last_seq integer, events bytea NOT NULL, PRIMARY KEY (session, last_seq));
    CREATE TABLE token_optimizer_replies (
        digest bytea PRIMARY KEY,
        session text COLLATE "C" NOT NULL REFERENCES token_optimizer_sessions ON DELETE CASCADE);
    CREATE INDEX ON token_optimizer_replies (session);
    CREATE TABLE token_optimizer_archives (
        session text COLLATE "C" PRIMARY KEY,
        parent text COLLATE "C" REFERENCES token_optimizer_archives,
        is_spared boolean NOT NULL DEFAULT false, created timestamptz NOT NULL DEFAULT now());
    CREATE INDEX ON token_optimizer_archives (parent);
    CREATE TABLE token_optimizer_texts (
        session text COLLATE "C" REFERENCES token_optimizer_archives ON DELETE CASCADE,
        digest bytea, text bytea NOT NULL, written timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (session, digest));
    ALTER TABLE token_optimizer_events ALTER events SET STORAGE EXTERNAL;
    ALTER TABLE token_optimizer_texts ALTER text SET STORAGE EXTERNAL;
    """,
)
_LOCK = 0x746F6B5F6F7074


def migrate(connection: psycopg.Connection[Any]) -> None:
    """Bring the tables up to date. Replicas that start together take turns.

    If they are up to date already, no right to create tables is needed.
    """
    if _steps_done(connection) < len(STEPS):
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
            connection.execute("CREATE TABLE IF NOT EXISTS token_optimizer_format (step integer)")
            done = _steps_done(connection)
            for number, step in enumerate(STEPS[done:], done + 1):
                connection.execute(step, prepare=False)
                connection.execute("INSERT INTO token_optimizer_format VALUES (%s)", [number])
    if (done := _steps_done(connection)) > len(STEPS):
        raise LogError(f"its tables have format {done}; upgrade to read them")


def _steps_done(connection: psycopg.Connection[Any]) -> int:
    if connection.execute("SELECT to_regclass('token_optimizer_format')").fetchall() == [(None,)]:
        return 0
    return int(connection.execute("SELECT count(*) FROM token_optimizer_format").fetchall()[0][0])
