"""A session's log as plugins use it, and the projections that sum it up."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Data = TypeVar("Data", bound=Mapping[str, Any], covariant=True)
Given = TypeVar("Given", bound=Mapping[str, Any])
Figures = dict[str, Any]


class Kind(str, Generic[Given]):
    """The name of a kind of event. It carries the type of that event's data."""

    __slots__ = ()


@dataclass(frozen=True)
class Event(Generic[Data]):
    kind: str
    data: Data
    time: float
    seq: int = 0
    """Its number in the session, from 1. An inherited event's is below 0."""
    inherited: bool = False
    """Whether a forked session took the event over from its parent."""


def now() -> float:
    """The default clock. It looks `time.time` up each time, so that a test may replace that."""
    return time.time()


class SessionLog:
    """One session's events.

    This base class serves a host with no stored log, and keeps only the last event of each kind.
    """

    def __init__(self, clock: Callable[[], float] = now) -> None:
        self.clock = clock
        self._last: dict[str, Event[Any]] = {}

    def record(self, kind: Kind[Given], data: Given) -> None:
        """Add an event. Its data must be JSON."""
        self._last[kind] = Event(kind, data, self.clock())

    def last(self, kind: Kind[Given]) -> Event[Given] | None:
        return self._last.get(kind)

    def events(self, kind: Kind[Given]) -> Iterator[Event[Given]]:
        """Return every event of a kind, oldest first.

        This reads the whole log, so do not call it at each step.
        """
        return filter(None, [self.last(kind)])


@dataclass(frozen=True)
class Projection:
    """A pure function that folds a session's events into a state, which must be JSON."""

    key: str
    version: int
    """Raise it when the fold changes, so that stored states are folded again."""
    initial: Figures
    apply: Callable[[Figures, Event[Any]], Figures]
    view: Callable[[Figures], Figures] = dict
