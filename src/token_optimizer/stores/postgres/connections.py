"""A connection pool that never keeps a request waiting long, and reconnects after an outage."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Mapping
from typing import Any, Self

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from token_optimizer import forks
from token_optimizer.errors import ConfigError, LogError
from token_optimizer.settings.store import shown
from token_optimizer.stores.postgres import tables

WAIT_SECONDS = 2.0
"""How long the database may be silent. After that it is left alone until it answers a probe."""
PROBE_SECONDS = 0.5
POOL_SIZE = 8
_SILENT = "it does not answer"
_KNOWN_CAUSES = (
    *("password authentication failed", "no password supplied", "does not exist"),
    *("Connection refused", "too many clients", "no pg_hba.conf entry", "SSL", "certificate"),
    *("failed to resolve host", "starting up", "shutting down", "timeout expired"),
)
_inherited: list[object] = []
"""A parent's pools. Closing them in a child would close the parent's connections."""


class _Connection(psycopg.Connection[Any]):
    patience = WAIT_SECONDS
    clock_offset = 0.0
    """The server's time less our monotonic one."""

    @classmethod
    def connect(cls, *arguments: Any, **options: Any) -> Self:
        """Connect, hiding the driver's error text: it may quote the URL, and the pool logs it."""
        try:
            connection = super().connect(*arguments, **options)
        except psycopg.Error as error:
            causes = (each for each in _KNOWN_CAUSES if each in str(error))
            cause = next(causes, "check the URL").replace(
                "does not exist", "no such role or database"
            )
            raise psycopg.OperationalError(f"cannot connect: {cause}") from None
        before = time.monotonic()
        ((now, _),) = connection.execute(
            """SELECT extract(epoch FROM clock_timestamp())::float8,
                set_config('default_transaction_isolation', 'read committed', false)"""
        )
        connection.clock_offset = now - before
        return connection

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._impatient(gen), *arguments, **options)
        except TimeoutError:
            self.close()
            raise

    def _impatient(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Time out when the server is silent, as a frozen server enforces no timeout of its own."""
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.patience:
                    raise TimeoutError
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


class Connections:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise ConfigError("the store's URL is malformed; percent-encode its password") from None
        self._url, self.place = url, shown(url)
        defaults = {"connect_timeout": 5, "application_name": "token-optimizer"}
        self._options: dict[str, Any] = {k: v for k, v in defaults.items() if k not in given}
        self._options |= {"autocommit": True, "client_encoding": "utf8", "prepare_threshold": 0}
        self._reset()
        forks.watch(self)

    def _reset(self) -> None:
        self._lock = threading.Condition()
        self._pool: ConnectionPool[_Connection] | None = None
        self._prober: threading.Thread | None = None
        self._cause: str | None = None
        """Why the database is out of use. None before the first attempt has ended."""

    def run(
        self, query: str, values: Mapping[str, Any], patience: float = WAIT_SECONDS
    ) -> list[Any]:
        """The rows of one statement, in one round trip.

        `%(deadline)s` is the server's time at which we stop waiting.
        """
        pool, cause = self._ready(), _SILENT
        # After a restart each pooled connection fails once. A purge can race with a new child.
        for _ in range(POOL_SIZE + 2):
            try:
                connection = pool.getconn(WAIT_SECONDS)
            except PoolTimeout:
                break
            except psycopg.Error:  # Another thread has given up on the pool.
                pool = self._ready()
                continue
            try:
                connection.patience = patience
                deadline = connection.clock_offset + time.monotonic() + patience
                cursor = connection.execute(query, {**values, "deadline": deadline}, binary=True)
                return cursor.fetchall() if cursor.rownumber is not None else []
            except TimeoutError:
                break
            except (errors.ForeignKeyViolation, errors.DeadlockDetected):
                cause = "other processes keep changing the same sessions"
            except psycopg.Error as error:
                # By name only: the message may quote a value.
                cause = type(error).__name__
                if isinstance(error, errors.UndefinedTable | errors.ReadOnlySqlTransaction):
                    break  # Its tables were dropped, or it has become a standby.
                if not connection.broken:
                    raise self._error(cause) from None
            except UnicodeEncodeError:
                raise LogError("no session has such an id") from None
            finally:
                pool.putconn(connection)
        self._lose(pool, cause)
        raise self._error(cause)

    def close(self) -> None:
        with self._lock:
            pool, self._pool, self._prober, self._cause = self._pool, None, None, None
        if pool:
            pool.close(WAIT_SECONDS)

    def in_child(self) -> None:
        _inherited.append(self._pool)
        self._reset()

    def _ready(self) -> ConnectionPool[_Connection]:
        if pool := self._pool:
            return pool
        with self._lock:
            self._start_probing()
            if not self._lock.wait_for(lambda: self._pool or self._cause, WAIT_SECONDS):
                self._cause = _SILENT
            if self._pool is None:
                raise self._error(self._cause)
            return self._pool

    def _lose(self, pool: ConnectionPool[_Connection], cause: str) -> None:
        with self._lock:
            if self._pool is pool:
                self._pool, self._cause = None, cause
                self._start_probing()
                threading.Thread(target=pool.close, daemon=True).start()

    def _start_probing(self) -> None:
        if self._pool is None and self._prober is None:
            self._prober = threading.Thread(target=self._probe, name="token-optimizer", daemon=True)
            self._prober.start()

    def _probe(self) -> None:
        while self._prober is threading.current_thread():
            pool, cause = None, None
            try:
                pool = self._opened()
            except (LogError, psycopg.OperationalError) as error:
                is_ours = isinstance(error, LogError) or str(error).startswith("cannot connect")
                cause = str(error) if is_ours else _SILENT
            except (psycopg.Error, TimeoutError) as error:
                cause = _SILENT if isinstance(error, TimeoutError) else type(error).__name__
            with self._lock:
                if self._prober is threading.current_thread():
                    self._pool, self._cause = pool, cause
                    self._prober = None if pool else self._prober
                    self._lock.notify_all()
                elif pool:
                    pool.close()
            time.sleep(0 if pool else PROBE_SECONDS)

    def _opened(self) -> ConnectionPool[_Connection]:
        with _Connection.connect(self._url, **self._options) as connection:
            connection.patience = 60
            tables.migrate(connection)
            # The server may answer, and yet keep every statement waiting for a lock.
            connection.patience = WAIT_SECONDS
            connection.execute(f"SET statement_timeout = {round(WAIT_SECONDS * 1000)}")
            with connection.transaction():
                names = (f"token_optimizer_{each}" for each in ("sessions", "events", "texts"))
                connection.execute(f"EXPLAIN SELECT FROM {', '.join(names)}")
        pool = ConnectionPool(
            self._url,
            connection_class=_Connection,
            kwargs=self._options,
            min_size=1,
            max_size=POOL_SIZE,
            num_workers=2,
            open=True,
        )
        pool.wait(WAIT_SECONDS)
        return pool

    def _error(self, cause: str | None) -> LogError:
        return LogError(f"the database {self.place} cannot be used: {cause}")
