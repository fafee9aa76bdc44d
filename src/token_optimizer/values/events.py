"""Events: what a session's log holds, and the folds over them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

Figures = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Event:
    """One record. docs/storage.md lists the kinds and their data."""

    kind: str
    data: Mapping[str, Any]
    time: float
    seq: int = 0
    """Its number in the session, from 1; 0 until it is stored."""
    inherited: bool = False
    """A decision that a fork copied from its parent."""


class EventLog(Protocol):
    """One session's events, as plugins use them."""

    def record(self, kind: str, /, **data: Any) -> None:
        """Add an event. Its data must be JSON."""

    def last(self, kind: str) -> Event | None: ...

    def events(self, kind: str) -> Iterator[Event]:
        """Every event of a kind, oldest first. It reads the whole log, so not for each step."""


class MemoryLog:
    """The log of a host that has none of its own. It keeps the last event of each kind."""

    def __init__(self) -> None:
        self._last: dict[str, Event] = {}

    def record(self, kind: str, /, **data: Any) -> None:
        self._last[kind] = Event(kind, data, time.time())

    def last(self, kind: str) -> Event | None:
        return self._last.get(kind)

    def events(self, kind: str) -> Iterator[Event]:
        return (event for event in self._last.values() if event.kind == kind)


@dataclass(frozen=True)
class Projection:
    """A pure fold over a session's events. Its state must be JSON."""

    key: str
    version: int
    """Raise it when the fold changes, so that stored states are folded again."""
    initial: Figures
    apply: Callable[[Figures, Event], Figures]
    view: Callable[[Figures], Figures] = dict
