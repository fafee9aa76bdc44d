"""Deleting sessions from every store, when the user asks or the retention setting says so."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from token_optimizer.errors import ArchiveError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.stores import archive
from token_optimizer.stores.files import open_private
from token_optimizer.stores.sqlite import Record, SqliteLog, log_of
from token_optimizer.values.agent import Agent

DAY = 86_400
_SPARED = "purged"
"""Marks a folder that is kept only for a descendant, so that it goes when that does."""
_FOLDER = re.compile("[0-9a-f]{64}")
RETENTION_EVERY_SECONDS = 3600


@dataclass(frozen=True)
class Purge:
    """What would be deleted. Nothing is, until `carry_out`."""

    sessions: list[str]
    folders: list[Path]
    spared: list[Path]
    """Folders of purged sessions that a surviving descendant can still read."""

    @classmethod
    def of_sessions(cls, records: list[Record], root: Path, ids: Collection[str]) -> Purge:
        named = {archive.folder(root, each).name for each in ids}
        return cls._plan(records, root, lambda folder, record: folder.name in named)

    @classmethod
    def before(cls, records: list[Record], root: Path, moment: float) -> Purge:
        def is_idle(folder: Path, record: Record | None) -> bool:
            return (record.updated if record else _last_written(folder)) < moment

        return cls._plan(records, root, is_idle)

    @classmethod
    def _plan(
        cls, records: list[Record], root: Path, chosen: Callable[[Path, Record | None], bool]
    ) -> Purge:
        logged = {archive.folder(record.archive_root, record.id): record for record in records}
        going = {path for path, each in logged.items() if chosen(path, each)}
        # Folders that the log does not know are another host's, or the TypeScript plugin's.
        folders = set(session_folders(records, root))
        going |= {
            path
            for path in folders - logged.keys()
            if (path / _SPARED).exists() or chosen(path, None)
        }
        needed: set[Path] = set()
        for path in (folders | logged.keys()) - going:
            while (parent := _parent(path, logged.get(path))) and parent not in needed:
                needed.add(path := parent)
        sessions = [record.id for path, record in logged.items() if path in going]
        return cls(sessions, sorted((going & folders) - needed), sorted(going & folders & needed))

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for each in self.folders for path in _files(each))

    def carry_out(self, log: SqliteLog) -> None:
        """The archive goes first: the log says where it is, so a purge that stops can be redone."""
        for folder in self.spared:
            open_private(folder / _SPARED, "ab").close()
        for folder in self.folders:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
        if self.sessions:
            log.delete(self.sessions)


class Retention:
    """Purges idle sessions when one starts, at most once an hour."""

    def __init__(self, context: Context) -> None:
        self._context, self._due = context, 0.0

    @hookimpl
    def session_start(self, agent: Agent) -> None:
        if self._context.settings["retentionDays"] is not None and time.time() >= self._due:
            self._due = time.time() + RETENTION_EVERY_SECONDS
            expire(self._context, lambda record: self._context.settings["retentionDays"], agent.id)


def expire(context: Context, days: Callable[[Record], float], spare: str = "") -> None:
    """Purge each session that has been idle for more than its `days`."""
    # Without a log on disk nothing says which sessions are in use.
    if (log := log_of(context)) and log.path:
        # Only sessions of this log: another home may share the archive, and be using the rest.
        records, now = log.records(), time.time()
        idle = [r.id for r in records if r.updated < now - days(r) * DAY and r.id != spare]
        if idle:
            Purge.of_sessions(records, Path(context.settings["archiveRoot"]), idle).carry_out(log)


def session_folders(records: Iterable[Record], root: Path) -> list[Path]:
    """Every session's folder, under `root` and under each root that the log names."""
    roots = sorted({root, *(record.archive_root for record in records)})
    found = (path for each in roots for path in each.glob("sessions/*"))
    return [path for path in found if _FOLDER.fullmatch(path.name)]


def _parent(folder: Path, record: Record | None) -> Path | None:
    try:
        parent = record.header["parent"] if record else archive.parent_of(folder)
    except ArchiveError:  # A corrupt lineage gives no access, so it keeps nothing alive.
        return None
    return archive.folder(folder.parent.parent, parent) if parent else None


def _files(folder: Path) -> Iterable[Path]:
    return (path for path in folder.rglob("*") if path.is_file())


def _last_written(folder: Path) -> float:
    return max((path.stat().st_mtime for path in _files(folder)), default=folder.stat().st_mtime)
