"""The protocols of a session log and an archive.

A plugin supplies its own implementation as its attribute `store`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from token_optimizer.values.agent import Agent
from token_optimizer.values.log import Event
from token_optimizer.values.results import Artifact


@dataclass(frozen=True)
class Record:
    """A session as of its last event."""

    id: str
    created: float
    updated: float
    seq: int
    header: Mapping[str, Any]
    """What it started with: parent, fork, provider, model, labels, frozen settings and tools."""
    figures: Mapping[str, Any]
    """Each projection's version and state."""

    @property
    def labels(self) -> Mapping[str, str]:
        labels: Mapping[str, str] = self.header.get("labels", {})
        return labels

    @property
    def version(self) -> tuple[int, float]:
        """The last event's number and time.

        The time tells a session apart from one that was purged and has grown as long again.
        """
        return self.seq, self.updated


News = tuple[Record | None, list[Event[Any]]]
"""A session's current record, and its events from the last one that the reader knows.

The list is empty if the session is unchanged.
"""


@runtime_checkable
class Log(Protocol):
    """Stores every session's events.

    Every method raises only `LogError`, and may be called from any thread.
    """

    def read(self, session: str, known: Record | None = None) -> News: ...

    def append(
        self, known: Record | None, record: Record, events: Sequence[Event[Any]]
    ) -> News | None:
        """Store `record` and `events` and return None, if the session is at `known`'s version.

        Otherwise store nothing, and return what has changed.
        """

    def record(self, session: str) -> Record | None: ...

    def records(self, prefix: str = "") -> list[Record]:
        """The sessions whose id starts with `prefix`, the most recently used first."""

    def events(self, session: str, after: int = 0, kind: str | None = None) -> list[Event[Any]]: ...

    def session_of_reply(self, reply: str) -> str | None:
        """The session that last stored a `reply` event with this id."""

    def delete(self, records: Sequence[Record]) -> None:
        """Delete these sessions, except any that was created anew since its record was read."""

    def space(self) -> dict[str, int]:
        """The bytes used, by place."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Holding:
    """One session's part of an archive."""

    key: str
    """The archive's own name for it."""
    session: str | None
    """None if the archive cannot tell."""
    parent: str | None
    """The key of the holding that this session may read too."""
    is_spared: bool
    """Whether its session was purged, so that it is kept only for a descendant to read."""
    written: Callable[[], float]
    texts: Callable[[], Mapping[str, int]]
    """The stored bytes of each text, by its id."""
    load: Callable[[str], Artifact]


@runtime_checkable
class Archive(Protocol):
    """Stores the original texts that were removed from requests.

    A session's *lineage* is itself and its ancestors. It may read the texts of all of them.
    """

    def start(self, agent: Agent) -> None:
        """Note the session's parent."""

    def save(self, agent: Agent, texts: Sequence[str]) -> list[str]:
        """Store the texts durably and return their ids, or raise."""

    def load(self, agent: Agent, spill_id: str) -> Artifact:
        """The lineage's text with this id or id prefix. Raises `Unavailable` if it has none."""

    def ids(self, agent: Agent) -> Collection[str]:
        """The ids of all texts in the session's lineage."""

    def version(self, agent: Agent) -> Hashable:
        """A value that changes when the lineage may have lost a text. Called at every request."""

    def holdings(self, known: Sequence[Agent]) -> list[Holding]:
        """List every session's holding.

        `known` are the sessions that the caller knows of, with their settings.
        """

    def delete(self, going: Sequence[Holding], spared: Sequence[Holding]) -> None: ...

    def space(self, known: Sequence[Agent]) -> dict[str, int]:
        """The bytes used, by place."""
