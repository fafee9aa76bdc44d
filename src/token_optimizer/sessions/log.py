"""One session's side of the log: what is stored, and what waits to be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from token_optimizer.sessions.decisions import Decisions, Rewrite, subject
from token_optimizer.sessions.figures import Figures, fold
from token_optimizer.stores.sqlite import SqliteLog
from token_optimizer.values import Event, Kind, Projection, SessionLog
from token_optimizer.values.events import RESULT, START, SUMMARY_END, USAGE
from token_optimizer.values.log import Given


class StoredLog(SessionLog):
    """Events wait here until `commit`, and a decision counts only once it is stored."""

    def __init__(
        self,
        store: SqliteLog,
        session: str,
        header: Mapping[str, Any],
        projections: Sequence[Projection],
        clock: Callable[[], float],
    ) -> None:
        super().__init__(clock)
        self.session, self.header = session, header
        self._store, self.projections = store, projections
        self._waiting: list[Event[Any]] = []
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
        self._last = {}

    def record(self, kind: Kind[Given], data: Given) -> None:
        self._waiting.append(Event(kind, data, self.clock()))

    def last(self, kind: Kind[Given]) -> Event[Given] | None:
        found = self._last.get(kind)
        for event in self._waiting[::-1]:
            if event.kind == kind:
                found = event
                break
        return found

    def events(self, kind: Kind[Given]) -> Iterator[Event[Given]]:
        yield from self._store.events(self.session, kind=kind)
        yield from (event for event in self._waiting if event.kind == kind)

    def refresh(self) -> list[Event[Any]]:
        """Catch up with the stored session or, if there is none, store this one.

        Returns the events that this added. A session that was purged starts afresh, so that no
        decision points to archived text that is gone.
        """
        if self._created is not None:
            if self._created == self._store.created(self.session):
                self.catch_up()
                return []
            self._forget()
        added: list[Event[Any]] = []
        if (record := self._store.record(self.session)) is None:
            with self._store.transaction():
                if (record := self._store.record(self.session)) is None:
                    added = self._create()
        self.header = record.header if record else self.header
        self.catch_up()
        self._created = self._store.created(self.session)
        return [event for event in added if not event.inherited]

    def catch_up(self) -> set[str | None]:
        """Take in what other processes have stored, and return the subjects they decided."""
        events = self._store.events(self.session, after=self._seq)
        self.figures = fold(self.projections, self.figures, events)
        self.disturbed.update(filter(None, self._take(events)))
        return set(map(subject, events))

    def commit(self, followed: Callable[[str], bool]) -> tuple[list[Event[Any]], bool]:
        """Store what waits. Returns the events stored, and whether the decisions were among them.

        They are not if another process has meanwhile decided one of the same subjects, or
        anything about a node that has been `followed`.
        """
        if not self._waiting:
            return [], True
        with self._store.transaction():
            same = (self.catch_up() & set(map(subject, self._waiting))) - {None}
            contested = bool(same) or any(map(followed, self.disturbed))
            events = [event for event in self._waiting if not (contested and subject(event))]
            events = self._numbered(events)
            figures = fold(self.projections, self.figures, events)
            self._store.append(self.session, self.header, events, figures)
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

    def _create(self) -> list[Event[Any]]:
        inherited = self._store.events(self.header["parent"]) if self.header["fork"] else []
        # With the decisions go the learned counts, and the pause after a summary that failed.
        newest = {event.kind: event for event in inherited if event.kind in (USAGE, SUMMARY_END)}
        kept = (event for event in inherited if subject(event) or newest.get(event.kind) is event)
        events: list[Event[Any]] = [Event(START, {}, self.clock())]
        events += (replace(event, inherited=True) for event in kept)
        events = self._numbered(events)
        self._store.append(self.session, self.header, events, fold(self.projections, {}, events))
        return events

    def _numbered(self, events: Iterable[Event[Any]]) -> list[Event[Any]]:
        numbered = enumerate(events, self._seq + 1)
        return [Event(e.kind, e.data, e.time, seq, e.inherited) for seq, e in numbered]

    def _take(self, events: Iterable[Event[Any]]) -> list[str | None]:
        keys = []
        for event in events:
            self._seq, self._last[event.kind] = event.seq, event
            keys.append(self.decisions.add(event))
        return keys
