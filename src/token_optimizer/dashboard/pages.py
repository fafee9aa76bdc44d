"""The pages of figures: every session, every tool, and one session.

Each function returns the values for the template of its name.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from token_optimizer.dashboard.bills import Bill
from token_optimizer.dashboard.catalog import Catalog, Entry
from token_optimizer.dashboard.charts import Chart
from token_optimizer.dashboard.links import Address
from token_optimizer.measure.report import totals

Values = dict[str, Any]

_LABELS = ("client", "project")
_ORDERS: dict[str, Callable[[Entry], Any]] = {
    "used": lambda entry: entry.record.updated,
    "id": lambda entry: entry.record.id,
    "billed": lambda entry: entry.bill.billed,
    "saved": lambda entry: entry.bill.saved,
    "tokens": lambda entry: entry.figures["netTokens"],
    "calls": lambda entry: entry.bill.calls,
    "hits": lambda entry: entry.figures["cacheHitRate"],
}


def overview(catalog: Catalog, address: Address) -> Values:
    stored = catalog.entries()
    entries = [
        entry
        for entry in stored
        if address.matches(entry.record.id, *entry.about)
        if all(address.text(name) in ("", entry.record.labels.get(name)) for name in _LABELS)
    ]
    sort = address.text("sort") if address.text("sort") in _ORDERS else "used"
    key, rising = _ORDERS[sort], address.text("order") == "rising"
    ordered = sorted((e for e in entries if key(e) is not None), key=key, reverse=not rising)
    ordered += [entry for entry in entries if key(entry) is None]
    return {
        "stored": len(stored),
        "choices": {
            name: sorted({entry.record.labels.get(name, "") for entry in stored} - {""})
            for name in _LABELS
        },
        "bill": Bill.total([entry.bill for entry in entries]),
        "figures": totals(entry.figures for entry in entries),
        "unpriced": sum(entry.bill.billed is None and entry.bill.calls > 0 for entry in entries),
        "sessions": address.paged(ordered),
        "sort": sort,
        "rising": rising,
    }


def tools(catalog: Catalog, address: Address) -> Values:
    summed: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for record in catalog.records():
        for tool, counts in catalog.timeline(record).tools.items():
            summed[tool].update(counts)
    return {"tools": summed}


def session(catalog: Catalog, address: Address) -> Values:
    record = catalog.record(address.text("id"))
    timeline = catalog.timeline(record)
    changes = [c for c in timeline.changes[::-1] if address.matches(c.tool, c.subject, c.how)]
    misses = [(n, point.miss) for n, point in enumerate(timeline.points, 1) if point.miss]
    return {
        "entry": catalog.entry(record),
        "timeline": timeline,
        "chart": Chart(timeline.points) if timeline.points else None,
        "misses": address.paged(sorted(misses, key=lambda each: -each[1].tokens), "miss", size=5),
        "changes": address.paged(changes),
    }
