"""One session's log in this process: the events that are stored, and those waiting to be."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from token_optimizer.errors import CorruptLog, LogError
from token_optimizer.sessions.decisions import Decisions, Rewrite, subject
from token_optimizer.sessions.figures import Figures, fold
from token_optimizer.stores import inheritance
from token_optimizer.values import Agent, Event, Kind, Log, Projection, Record, SessionLog
from token_optimizer.values.events import CUT, RESULT, START
from token_optimizer.values.log import Given
from token_optimizer.values.stores import News

MAX_TRIES = 100
CONTENDED = "other processes keep changing this session"


class StoredLog(SessionLog):
    """Holds new events until `commit`. A decision counts only once it is stored.

    While no other process has used the session, work starts without reading the log, and the append
    detects whether the log had changed. A step then takes one round trip to the store. Once the
    session is shared, it takes two.
    """

    def __init__(
        self,
        store: Log,
        session: str,
        first_header: Callable[[], Mapping[str, Any]],
        projections: Sequence[Projection],
        clock: Callable[[], float],
    ) -> None:
        super().__init__(clock)
        self.session, self._first_header = session, first_header
        self._header: Mapping[str, Any] | None = None
        self._store, self.projections = store, projections
        self._waiting: list[Event[Any]] = []
        self._is_shared = False
        self._is_current = False
        """Whether a rejected append has just caught us up, so the retry need not read the log."""
        self._unchecked: int | None = None
        """The index in `_waiting` of the first event recorded without reading the log first."""
        self._forget()

    def _forget(self) -> None:
        self.decisions = Decisions()
        self.figures: Figures = {}
        self.disturbed: set[str] = set()
        """The keys of nodes whose stored decisions may differ from what the surface shows."""
        self.unstored: dict[str, Rewrite | None] = {}
        """Results that were sent while the log was unavailable, with other plugins' changes."""
        self._record: Record | None = None
        self._last_time = 0.0
        self._last = {}

    @property
    def header(self) -> Mapping[str, Any]:
        self._header = self._header or self._first_header()
        return self._header

    def record(self, kind: Kind[Given], data: Given) -> None:
        seq = self._seq + len(self._waiting) + 1
        self._waiting.append(Event(kind, data, self.clock(), seq))

    def last(self, kind: Kind[Given]) -> Event[Given] | None:
        waiting = (event for event in reversed(self._waiting) if event.kind == kind)
        return next(waiting, self._last.get(kind))

    def events(self, kind: Kind[Given]) -> Iterator[Event[Given]]:
        stored = inheritance.events_of(self._store, self.session)
        return (event for event in (*stored, *self._waiting) if event.kind == kind)

    def together(self, agent: Agent) -> AbstractContextManager[Any]:
        """A context in which a store that is also the archive writes texts and events at once."""
        together: Callable[[Agent], AbstractContextManager[Any]]
        together = getattr(self._store, "together", nullcontext)
        return together(agent)

    def begin(self) -> list[Event[Any]]:
        """Start work whose events depend on the log, reading it first if it may have changed.

        Returns the events that this added, as `refresh` does.
        """
        is_current, self._is_current = self._is_current, False
        if self._record is None or (self._is_shared and not is_current):
            return self.refresh()
        self._unchecked = len(self._waiting)
        return []

    def refresh(self) -> list[Event[Any]]:
        """Catch up with the stored session or, if there is none, store this one.

        Returns the events that this added.
        """
        self._unchecked = None
        self._catch_up(self._store.read(self.session, self._record))
        for _ in range(MAX_TRIES):
            if self._record:
                return []
            if added := self._create():
                return added
        raise LogError(CONTENDED)

    def commit(self, followed: Callable[[str], bool]) -> tuple[list[Event[Any]], bool]:
        """Store the waiting events. Returns those stored, and whether the work is still valid.

        The work must be redone if it began on a stale log, or if another process has meanwhile
        decided the same thing, or anything about a node for which `followed` is true.
        """
        unchecked, self._unchecked, stands = self._unchecked, None, True
        added = [] if self._record else self.refresh()
        for _ in range(MAX_TRIES):
            known, decisions = self._record, self.decisions
            if self._waiting:
                news = self._append(self._waiting)
            else:
                news = None if unchecked is None else self._store.read(self.session, known)
            if news is None:
                stored, self._waiting = self._waiting, []
                return [*added, *stored], stands
            decided = self._catch_up(news)
            was_purged = self.decisions is not decisions
            if was_purged or (unchecked is not None and self._record is not known):
                del self._waiting[unchecked or 0 :]
                self._is_current = True
                return added, False
            if not self._waiting:
                return added, stands
            same = not decided.isdisjoint(filter(None, map(subject, self._waiting)))
            if same or any(map(followed, self.disturbed)):
                self._waiting, stands = [each for each in self._waiting if not subject(each)], False
        raise LogError(CONTENDED)

    def distrust(self) -> None:
        """Forget the newest event of each kind but cuts, after one of them turned out damaged.

        New events take their place.
        """
        self._last = {kind: event for kind, event in self._last.items() if kind == CUT}

    def give_up(self) -> None:
        """Drop the waiting events when the log is unavailable, except results that we left whole.

        Those keep waiting, so that other processes show them the same way once the log is back.
        """
        waiting, self._waiting, self._unchecked = self._waiting, [], None
        self.disturbed.update(each.data["anchor"] for each in waiting if each.kind == CUT)
        for event in (each for each in waiting if each.kind == RESULT):
            key, edit = event.data["key"], event.data.get("edit")
            if edit and edit["spill"]:
                self.disturbed.add(key)
            else:
                self.unstored[key] = edit and Rewrite(**edit)
                self._waiting.append(event)

    @property
    def _seq(self) -> int:
        return self._record.seq if self._record else 0

    def _create(self) -> list[Event[Any]]:
        now, header = time.time(), self.header
        record = Record(self.session, now, now, 1, header, {})
        before = inheritance.inherited(self._store, record, [])
        start: list[Event[Any]] = [Event(START, {}, self.clock(), 1)]
        record = replace(record, figures=fold(self.projections, {}, [*before, *start]))
        if news := self._store.append(None, record, start):
            self._catch_up(news)
            return []
        self._take(record, [*before, *start], record.figures)
        return start

    def _append(self, events: list[Event[Any]]) -> News | None:
        """Try to store `events`, renumbering them in place. Returns None, or what has changed."""
        known = self._record
        assert known
        if any(each.seq != seq for seq, each in enumerate(events, known.seq + 1)):
            events[:] = (replace(each, seq=seq) for seq, each in enumerate(events, known.seq + 1))
        figures = fold(self.projections, self.figures, events)
        record = Record(known.id, known.created, time.time(), events[-1].seq, known.header, figures)
        news = self._store.append(known, record, events)
        # An append that was sent again after a lost answer finds its own work.
        if news and not (news[0] and news[0].version == record.version):
            return news
        self._take(record, events, figures)
        return None

    def _catch_up(self, news: News) -> set[str | None]:
        """Take in what other processes have stored, and return the subjects they decided.

        A session that was purged, or whose newest events a crash has lost, starts afresh.
        """
        (record, events), known = news, self._record
        if known and record and record.version == known.version:
            return set()
        if known:
            joins = [(each.seq, each.time) for each in events[:1]] == [(known.seq, self._last_time)]
            if not (joins and record and record.created == known.created):
                self._forget()
                return self._catch_up(self._store.read(self.session) if record else (None, []))
            self._is_shared, events = True, events[1:]
        elif record:
            events = [*inheritance.inherited(self._store, record, events), *events]
        if record:
            keys = self._take(record, events, fold(self.projections, self.figures, events))
            self.disturbed.update(filter(None, keys))
            self._waiting = [replace(e, seq=n) for n, e in enumerate(self._waiting, record.seq + 1)]
        return set(map(subject, events))

    def _take(
        self, record: Record, events: Iterable[Event[Any]], figures: Figures
    ) -> list[str | None]:
        self._record, self._header, self.figures, keys = record, record.header, figures, []
        try:
            for event in events:
                self._last_time, self._last[event.kind] = event.time, event
                keys.append(self.decisions.add(event))
        except (AttributeError, LookupError, TypeError) as error:
            self._forget()
            raise CorruptLog("this session's log is damaged; purge it to start anew") from error
        return keys
