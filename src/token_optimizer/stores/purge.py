"""Deleting sessions from every store, when the user asks or the retention setting says so."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from token_optimizer.errors import ArchiveError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.settings import Settings
from token_optimizer.stores import inheritance
from token_optimizer.stores.choice import archives_of, log_of
from token_optimizer.values import Agent, Archive, Holding, Log, Record

DAY = 86_400
RETENTION_EVERY_SECONDS = 3600
_TOGETHER = 200


@dataclass(frozen=True)
class Choice:
    """A filter for the sessions to purge. A session must match every field."""

    ids: Collection[str] | None = None
    prefix: str = ""
    idle_since: float = math.inf

    def takes(self, session: str | None, used: Callable[[], float]) -> bool:
        """Whether a session matches. An archive whose `session` is unknown matches only by age."""
        is_named = self.ids is None or session in self.ids
        is_idle = is_named and (self.idle_since == math.inf or used() < self.idle_since)
        return is_idle and (session or "").startswith(self.prefix)


@dataclass
class Purged:
    sessions: list[str] = field(default_factory=list)
    """The ids of the sessions that were deleted from the log."""
    archives: int = 0
    """How many sessions' archives were deleted."""
    spared: int = 0
    """How many stay for now, because a surviving descendant can read them."""
    bytes: int = 0
    """The bytes of archived text that were deleted."""


def agent_of(settings: Settings, record: Record) -> Agent:
    """A stored session's identity, for reading its archive without resuming it."""
    return Agent(record.id, settings.resumed(record.header["settings"]), record.header["parent"])


def purge(context: Context, log: Log, choice: Choice, dry_run: bool = False) -> Purged:
    """Delete the chosen sessions from the archives, then from the log.

    The log says where the archives are, so in this order an interrupted purge can be run again.
    """
    archives = archives_of(context)
    if names := [name for name, archive in archives.items() if archive is None]:
        need = "give it a `store` with the methods of `token_optimizer.values.Archive`"
        raise ArchiveError(f"nothing was purged, as the archive '{names[0]}' cannot delete; {need}")
    records, purged = {record.id: record for record in log.records()}, Purged()
    going = [each for each in records.values() if choice.takes(each.id, lambda: each.updated)]  # noqa: B023
    purged.sessions = [each.id for each in going]
    known = [agent_of(context.settings, each) for each in records.values()]
    known += [Agent(id, context.settings) for id in choice.ids or () if id not in records]
    for archive in filter(None, archives.values()):
        # Listing the archive takes time, in which an idle session may have woken up.
        holdings = archive.holdings(known)
        if choice.idle_since < math.inf:
            now = {each.id: each.updated for each in log.records(choice.prefix)}
            going = [each for each in going if now.get(each.id, 0) < choice.idle_since]
            purged.sessions = [each.id for each in going]
        _clear(archive, holdings, records.keys(), choice, purged, dry_run)
    if dry_run:
        return purged
    gone = set(purged.sessions)
    for each in log.records() if going else ():
        if "inherits" in each.header and each.header["parent"] in gone and each.id not in gone:
            inheritance.detach(log, each.id)
    for at in range(0, len(going), _TOGETHER):
        log.delete(going[at : at + _TOGETHER])
    return purged


def _clear(
    archive: Archive,
    holdings: Sequence[Holding],
    logged: Collection[str],
    choice: Choice,
    purged: Purged,
    dry_run: bool,
) -> None:
    sessions, by_key = set(purged.sessions), {each.key: each for each in holdings}
    chosen = {
        each.key
        for each in holdings
        if each.session in sessions
        or (
            each.session not in logged
            and (each.is_spared or choice.takes(each.session, each.written))
        )
    }
    needed: set[str] = set()
    for key in by_key.keys() - chosen:
        while key in by_key and (parent := by_key[key].parent) and parent not in needed:
            needed.add(key := parent)
    going, spared = (
        [by_key[key] for key in sorted(keys)] for keys in (chosen - needed, chosen & needed)
    )
    purged.archives += len(going)
    purged.spared += len(spared)
    purged.bytes += sum(sum(each.texts().values()) for each in going)
    if not dry_run:
        archive.delete(going, spared)


class Retention:
    """Purges idle sessions when one starts, at most once an hour."""

    def __init__(self, context: Context) -> None:
        self._context, self._due = context, 0.0

    @hookimpl
    def session_start(self, agent: Agent) -> None:
        days = self._context.settings["retentionDays"]
        if days is not None and time.time() >= self._due:
            self._due = time.time() + RETENTION_EVERY_SECONDS
            expire(self._context, days, lambda record: record.id != agent.id)


def expire(context: Context, days: float, applies: Callable[[Record], bool]) -> None:
    """Purge the sessions of this log that have been idle for `days`, and that `applies` accepts.

    Archives that the log does not know stay: another home may share the archive, and be using them.
    """
    if log := log_of(context):
        moment = time.time() - days * DAY
        if idle := {each.id for each in log.records() if each.updated < moment and applies(each)}:
            purge(context, log, Choice(idle, idle_since=moment))
