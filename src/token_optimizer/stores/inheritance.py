"""What a fork takes from its parent. Its header points into the parent's events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from token_optimizer.values import Event, Log, Record
from token_optimizer.values.events import CUT, INHERITED, RESULT, SUMMARY_END, USAGE


def pointer_to(parent: Record) -> dict[str, Any]:
    return {"inherits": {"created": parent.created, "seq": parent.seq}}


def inherited(log: Log, record: Record, own: Sequence[Event[Any]]) -> list[Event[Any]]:
    """The events that come before a session's `own`. They are numbered up to -1."""
    taken: list[Event[Any]] = []
    while pointer := record.header.get("inherits"):
        if copy := next((event for event in own if event.kind == INHERITED), None):
            taken[:0] = (Event(*fields) for fields in copy.data["events"])
            break
        parent, own = log.read(record.header["parent"])
        if parent is None or parent.created != pointer["created"]:
            break
        record, taken[:0] = parent, (event for event in own if event.seq <= pointer["seq"])
    # Besides the decisions, a fork inherits what usage has taught, and the pause after a failed
    # summary.
    newest = {event.kind: event for event in taken if event.kind in (USAGE, SUMMARY_END)}
    kept = [each for each in taken if each.kind in (RESULT, CUT) or newest.get(each.kind) is each]
    return [replace(e, seq=seq, inherited=True) for seq, e in enumerate(kept, -len(kept))]


def events_of(log: Log, session: str) -> list[Event[Any]]:
    """All of a session's events, the inherited ones first."""
    record, own = log.read(session)
    return [*inherited(log, record, own), *own] if record else []


def detach(log: Log, fork: str) -> None:
    """Give a fork its own copy of the events that it inherits, before its parent is purged."""
    record, own = log.read(fork)
    while record and not any(event.kind == INHERITED for event in own):
        events = [[each.kind, each.data, each.time] for each in inherited(log, record, own)]
        copy = Event(INHERITED, {"events": events}, own[-1].time, record.seq + 1)
        if log.append(record, replace(record, seq=copy.seq), [copy]) is None:
            return
        record, own = log.read(fork)
