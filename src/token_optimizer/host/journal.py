"""One session's side of the log: what is stored, and what waits to be."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from token_optimizer.host.decisions import RESULT, Decisions, Rewrite, subject
from token_optimizer.host.figures import Figures, fold
from token_optimizer.host.log import SessionLog
from token_optimizer.values.events import Event, Projection


class Journal:
    """Events wait here until `commit`, and a decision counts only once it is stored."""

    def __init__(
        self,
        log: SessionLog,
        session: str,
        header: Mapping[str, Any],
        projections: Sequence[Projection],
    ) -> None:
        self.session, self.header = session, header
        self._log, self.projections = log, projections
        self._waiting: list[Event] = []
        self._forget()

    def _forget(self) -> None:
        self.decisions = Decisions()
        self.figures: Figures = {}
        self.disturbed: set[str] = set()
        """Nodes where the decisions in force may differ from those that were followed."""
        self.unstored: dict[str, Rewrite | None] = {}
        """Results that went out while the log was out of use, with other plugins' changes."""
        self._created: float | None = None
        self._seq = 0
        self._last: dict[str, Event] = {}

    def record(self, kind: str, /, **data: Any) -> None:
        self._waiting.append(Event(kind, data, time.time()))

    def last(self, kind: str) -> Event | None:
        waiting = (event for event in reversed(self._waiting) if event.kind == kind)
        return next(waiting, None) or self._last.get(kind)

    def events(self, kind: str) -> Iterator[Event]:
        yield from self._log.events(self.session, kind=kind)
        yield from (event for event in self._waiting if event.kind == kind)

    def refresh(self) -> list[Event]:
        """Catch up with the stored session or, if there is none, store this one.

        Returns the events that this added. A session that was purged starts afresh, so that no
        decision points to archived text that is gone.
        """
        if self._created is not None:
            if self._created == self._log.created(self.session):
                self.catch_up()
                return []
            self._forget()
        added: list[Event] = []
        if (record := self._log.record(self.session)) is None:
            with self._log.transaction():
                if (record := self._log.record(self.session)) is None:
                    added = self._create()
        self.header = record.header if record else self.header
        self.catch_up()
        self._created = self._log.created(self.session)
        return [event for event in added if not event.inherited]

    def catch_up(self) -> set[str | None]:
        """Take in what other processes have stored, and return the subjects they decided."""
        events = self._log.events(self.session, after=self._seq)
        self.figures = fold(self.projections, self.figures, events)
        self.disturbed.update(filter(None, self._take(events)))
        return set(map(subject, events))

    def commit(self, followed: Callable[[str], bool]) -> tuple[list[Event], bool]:
        """Store what waits. Returns the events stored, and whether the decisions were among them.

        They are not if another process has meanwhile decided one of the same subjects, or
        anything about a node that has been `followed`.
        """
        if not self._waiting:
            return [], True
        with self._log.transaction():
            same = (self.catch_up() & set(map(subject, self._waiting))) - {None}
            contested = bool(same) or any(map(followed, self.disturbed))
            events = [event for event in self._waiting if not (contested and subject(event))]
            events = self._numbered(events)
            figures = fold(self.projections, self.figures, events)
            self._log.append(self.session, self.header, events, figures)
        self.figures, self._waiting = figures, []
        self._take(events)
        return events, not contested

    def give_up(self) -> None:
        """The log is out of use: drop what waits, but for the results that we did not reduce.

        Those go on waiting, so that other processes show them the same way once the log is back.
        """
        results, self._waiting = [each for each in self._waiting if each.kind == RESULT], []
        for event in results:
            key, edit = event.data["key"], event.data.get("edit")
            if edit and edit["spill"]:
                self.disturbed.add(key)
            else:
                self.unstored[key] = edit and Rewrite(**edit)
                self._waiting.append(event)

    def _create(self) -> list[Event]:
        inherited = self._log.events(self.header["parent"]) if self.header["fork"] else []
        events = [Event("session/start", {}, time.time())]
        events += [replace(event, inherited=True) for event in inherited if subject(event)]
        events = self._numbered(events)
        self._log.append(self.session, self.header, events, fold(self.projections, {}, events))
        return events

    def _numbered(self, events: Iterable[Event]) -> list[Event]:
        numbered = enumerate(events, self._seq + 1)
        return [Event(e.kind, e.data, e.time, seq, e.inherited) for seq, e in numbered]

    def _take(self, events: Iterable[Event]) -> list[str | None]:
        keys = []
        for event in events:
            self._seq, self._last[event.kind] = event.seq, event
            keys.append(self.decisions.add(event))
        return keys
