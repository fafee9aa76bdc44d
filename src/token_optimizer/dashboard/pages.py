"""The pages of figures: every session, every tool, and one session."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from token_optimizer import Host
from token_optimizer.dashboard import charts
from token_optimizer.dashboard.links import Address, NotFound
from token_optimizer.dashboard.markup import (
    Child,
    Html,
    card,
    counted,
    note,
    section,
    table,
    tag,
    tone,
)
from token_optimizer.dashboard.timeline import Change, Timeline
from token_optimizer.measure.report import percent, short_count, short_money, totals
from token_optimizer.values import Record

Page = tuple[str, list[Child]]
"""A title, and what goes under the header."""
Figures = Mapping[str, Any]

_NET = "Savings are net of markers, retrievals, summaries and cache rewrites. ≈ marks an estimate."
_NO_FIGURES = "There are no figures to show: the row `projection` is disabled, or has failed."
_OUTGROWN = (
    "Without the optimizer the history outgrows the window, and counts as a full one from there. "
    "An agent that would have compacted by itself saves less than this shows."
)


def record_at(host: Host, address: Address) -> Record:
    record = host.log.record(address.query.get("id", ""))
    if record is None:
        raise NotFound("There is no such session. It may have been purged.")
    return record


def overview(host: Host, address: Address) -> Page:
    stored = [(record, host.projection_of(record)) for record in host.log.records()]
    sessions = [(record, figures) for record, figures in stored if "netTokens" in figures]
    if stored and not sessions:
        raise NotFound(_NO_FIGURES)
    if not sessions:
        hint = f"Sessions appear here as soon as an agent uses {host.home} as its home."
        return "Sessions", [tag("h1", "No sessions yet"), tag("p", hint, class_="lead")]
    total = totals(figures for _, figures in sessions)
    shown, pager = address.paged(sessions)
    columns = ("Session", "Money saved", "Tokens saved", "Requests", "Context", "Cache hits")
    rows = (_session_row(address, *each) for each in shown)
    size = card("Sessions", f"{len(sessions):,}", counted(total["requests"], "request"))
    return "Sessions", [
        tag("h1", "All sessions"),
        tag("p", _NET, class_="lead"),
        _cards(total, size),
        section("Sessions", table((*columns, "Retrievals", "Last used"), rows), pager),
    ]


def tools(host: Host, address: Address) -> Page:
    summed: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for record in host.log.records():
        for tool, counts in Timeline(host.log.events(record.id)).tools.items():
            summed[tool].update(counts)
    lead = tag("p", "Across all sessions.", class_="lead")
    return "Tools", [tag("h1", "Tools"), lead, _tool_costs(summed)]


def session(host: Host, address: Address) -> Page:
    record = record_at(host, address)
    figures, timeline = host.projection_of(record), Timeline(host.log.events(record.id))
    if "netTokens" not in figures:
        raise NotFound(_NO_FIGURES)
    window, used = figures["contextWindow"], figures["contextTokens"]
    share = f"{min(1, used / window):.1%} of {short_count(window)}" if window else "window unknown"
    about = [f"{_about(record)} · {counted(figures['requests'], 'request')} · {_when(record)}"]
    if parent := record.header["parent"]:
        about += [" · started by ", address.to(parent, "/session", id=parent)]
    chart = charts.context(timeline.points) if timeline.points else note("No request yet.")
    changes, pager = address.paged(timeline.changes[::-1])
    columns = ("Text", "Request", "Reducer", "Original characters", "Shown")
    listed = table(columns, (_change_row(address, record, each) for each in changes))
    return record.id, [
        tag("h1", record.id),
        tag("p", *about, class_="lead"),
        _cards(figures, card("Context now", _count(used), share)),
        section("Context per request", chart, note(_OUTGROWN) if timeline.outgrown else None),
        _tool_costs(timeline.tools),
        section("What was cut", listed if changes else note("Nothing so far."), pager),
    ]


def _cards(figures: Figures, third: Html) -> Html:
    net, baseline, saved = (
        figures["netTokens"],
        figures["baselinePromptTokens"],
        figures["netMoney"],
    )
    tokens = (
        f"{net / baseline:.1%} of {short_count(baseline)}, {figures['basis']}"
        if baseline
        else "no requests"
    )
    ratio, unpriced = figures["costRatio"], figures.get("unpricedSessions")
    bill = "prices unknown"
    if saved is not None and ratio is not None:
        bill = f"{1 - ratio:.1%} of {short_money(figures['baselineMoney'])}"
        bill += ", estimated" + (f"; {counted(unpriced, 'session')} unpriced" if unpriced else "")
    rate = figures["cacheHitRate"]
    kinds = {"cuts": "cut", "compactionCount": "summary", "retrievals": "retrieval"}
    done = ", ".join(counted(figures[key], noun) for key, noun in kinds.items() if figures[key])
    return tag(
        "div",
        card("Net money saved", short_money(saved), bill, tone(saved)),
        card("Net tokens saved", _net_tokens(figures), tokens, tone(net)),
        third,
        card("Cache hits", percent(rate), "no usage recorded" if rate is None else "cumulative"),
        card("Results reduced", f"{figures['compressedResults']:,}", done or "no cuts"),
        class_="cards",
    )


def _session_row(address: Address, record: Record, figures: Figures) -> list[Child]:
    link = address.to(record.id, "/session", id=record.id)
    net, saved = figures["netTokens"], figures["netMoney"]
    return [
        tag("div", link, tag("small", _about(record))),
        tag("span", short_money(saved), class_=tone(saved)),
        tag("span", _net_tokens(figures), class_=tone(net)),
        f"{figures['requests']:,}",
        _count(figures["contextTokens"]),
        percent(figures["cacheHitRate"]),
        f"{figures['retrievals']:,}",
        _when(record),
    ]


def _tool_costs(tools: Mapping[str, Counter[str]]) -> Html:
    whole = max(1, sum(counts["sent"] for counts in tools.values()))
    columns = ("Tool", "Results", "Tokens returned", "Shown when new", "Sent over all requests")
    rows = (
        [
            tool,
            f"{counts['results']:,}",
            *(short_count(counts[key]) for key in ("returned", "shown", "sent")),
            percent(counts["sent"] / whole),
            charts.bar(counts["sent"] / whole),
        ]
        for tool, counts in sorted(tools.items(), key=lambda each: -each[1]["sent"])
    )
    listed = table((*columns, "Share", ""), rows) if tools else None
    resent = "Each later request carries a result again. The calls' own arguments are not counted."
    return section("What each tool costs", listed, note(resent if tools else "No tool has run."))


def _change_row(address: Address, record: Record, change: Change) -> list[Child]:
    link = address.to(change.what, "/original", id=record.id, change=change.id)
    opening = tag("small", " ".join(change.text[:200].split()).lstrip("=-_ "))
    sizes = _count(change.chars_before), short_count(len(change.text))
    return [tag("div", link, opening), f"{change.request:,}", change.how, *sizes]


def _net_tokens(figures: Figures) -> str:
    return ("≈ " if figures["basis"] == "estimated" else "") + short_count(figures["netTokens"])


def _about(record: Record) -> str:
    return f"{record.header['model'] or 'unnamed model'} · {record.header['settings']['profile']}"


def _when(record: Record) -> str:
    return f"{datetime.fromtimestamp(record.updated):%Y-%m-%d %H:%M}"


def _count(value: int | None) -> str:
    return "--" if value is None else short_count(value)
