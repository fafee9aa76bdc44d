"""Copying every session from one pair of stores to another. The source is left as it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from token_optimizer.errors import ArchiveError
from token_optimizer.settings import Settings
from token_optimizer.stores.purge import agent_of
from token_optimizer.values import Agent, Archive, Holding, Log

_CHARS_TOGETHER = 4_000_000


def copy(
    settings: Settings, source: tuple[Log, Archive], target: tuple[Log, Archive]
) -> Counter[str]:
    """Copy what the target lacks, and return counts by outcome. It is safe to run again.

    Texts are copied before the events that name their ids.
    """
    (old_log, old_archive), (log, archive), counts = source, target, Counter[str]()
    records = sorted(old_log.records(), key=lambda record: record.created)
    agents = {record.id: agent_of(settings, record) for record in records}
    # A purged parent's archive is kept for its children.
    parents = (Agent(a.parent, a.settings) for a in agents.values() if a.parent)
    agents = {each.id: each for each in parents} | agents
    holdings = old_archive.holdings(list(agents.values()))
    sessions = {each.key: each.session for each in holdings}
    for holding in holdings:
        if holding.session is None:
            counts["unknownArchives"] += 1
            continue
        parent = agents[holding.session].parent or sessions.get(holding.parent or "")
        agent = Agent(holding.session, settings, parent)
        for texts in _batches(holding, counts):
            archive.save(agent, texts)
    for record in records:
        # Only as far as it had got before its texts were copied.
        events = [each for each in old_log.events(record.id) if each.seq <= record.seq]
        theirs, their_events = log.read(record.id)
        mine, copied = ([(e.seq, e.kind, e.time) for e in each] for each in (events, their_events))
        if theirs and (
            theirs.created != record.created or mine[: len(copied)] != copied[: len(mine)]
        ):
            counts["conflicts"] += 1
        elif len(mine) <= len(copied):
            counts["alreadyThere"] += 1
        else:
            is_overtaken = log.append(theirs, record, events[len(copied) :])
            counts["conflicts" if is_overtaken else "sessions"] += 1
    return counts


def _batches(holding: Holding, counts: Counter[str]) -> Iterator[list[str]]:
    batch, chars = [], 0
    for id in holding.texts():
        kind = "damagedTexts"
        with suppress(ArchiveError):
            batch.append(holding.load(id).text)
            kind, chars = "texts", chars + len(batch[-1])
        counts[kind] += 1
        if chars > _CHARS_TOGETHER:
            yield batch
            batch, chars = [], 0
    yield batch
