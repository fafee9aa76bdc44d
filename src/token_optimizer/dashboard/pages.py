"""The pages of figures: every session, every tool, and one session."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from token_optimizer import Host
from token_optimizer.dashboard import charts
from token_optimizer.dashboard.links import Address, NotFound
from token_optimizer.dashboard.markup import Child, Html, card, money, section, table, tag, tone
from token_optimizer.dashboard.timeline import Change, Timeline
from token_optimizer.host.log import Record
from token_optimizer.reports import short_count, totals

Page = tuple[str, list[Child]]
"""A title, and what goes under the header."""
Figures = Mapping[str, Any]

_NET = "Savings are net of markers, retrievals, summaries and cache rewrites."


def records(host: Host) -> list[Record]:
    return host.log.records() if host.log.exists else []


def record_at(host: Host, address: Address) -> Record:
    record = host.log.record(address.query.get("id", "")) if host.log.exists else None
    if record is None:
        raise NotFound("There is no such session. It may have been purged.")
    return record


def overview(host: Host, address: Address) -> Page:
    sessions = [(record, _figures(host, record)) for record in records(host)]
    if not sessions:
        hint = f"Sessions appear here as soon as an agent uses {host.home} as its home."
        return "Sessions", [tag("h1", "No sessions yet"), tag("p", hint, class_="lead")]
    total = totals(figures for _, figures in sessions)
    shown, pager = address.paged(sessions)
    columns = ("Session", "Last used", "Requests", "Context", "Cache hits", "Retrievals")
    rows = (_session_row(address, *each) for each in shown)
    counted = card("Sessions", f"{len(sessions):,}", f"{total['requests']:,} requests")
    return "Sessions", [
        tag("h1", "All sessions"),
        tag("p", _NET, class_="lead"),
        _cards(total, counted),
        section("Sessions", table((*columns, "Tokens saved", "Money saved"), rows), pager),
    ]


def tools(host: Host, address: Address) -> Page:
    summed: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for record in records(host):
        for tool, counts in Timeline(host.log.events(record.id)).tools.items():
            summed[tool].update(counts)
    lead = tag("p", "Across all sessions.", class_="lead")
    return "Tools", [tag("h1", "Tools"), lead, _tool_costs(summed)]


def session(host: Host, address: Address) -> Page:
    record = record_at(host, address)
    figures, timeline = _figures(host, record), Timeline(host.log.events(record.id))
    window, used = figures["contextWindow"], figures["contextTokens"]
    share = f"{min(1, used / window):.1%} of {short_count(window)}" if window else "window unknown"
    about = [f"{_about(record)} · {figures['requests']:,} requests · last used {_when(record)}"]
    if parent := record.header["parent"]:
        about += [" · started by ", address.to(parent, "/session", id=parent)]
    chart = charts.context(timeline.points) if timeline.points else _empty("No request yet.")
    changes, pager = address.paged(timeline.changes[::-1])
    columns = ("Text", "Request", "Reduced by", "Original characters", "Shown", "")
    listed = table(columns, (_change_row(address, record, each) for each in changes))
    return record.id, [
        tag("h1", record.id),
        tag("p", *about, class_="lead"),
        _cards(figures, card("Context now", _count(used), share)),
        section("Context per request", chart),
        _tool_costs(timeline.tools),
        section("What was cut", listed if changes else _empty("Nothing so far."), pager),
    ]


def _figures(host: Host, record: Record) -> Figures:
    figures = host.projection_of(record)
    if "netTokens" not in figures:
        raise NotFound("There are no figures to show: the row `projection` is disabled or failed.")
    return figures


def _cards(figures: Figures, third: Html) -> Html:
    net, baseline, saved = (
        figures["netTokens"],
        figures["baselinePromptTokens"],
        figures["netMoney"],
    )
    tokens = f"{net / baseline:.1%} of prompts, {figures['basis']}" if baseline else "no requests"
    ratio, unpriced = figures["costRatio"], figures.get("unpricedSessions")
    bill = "prices unknown"
    if saved is not None and ratio is not None:
        bill = f"{1 - ratio:.1%} of {money(figures['baselineMoney'])}"
        bill += f"; {unpriced:,} unpriced" if unpriced else ", estimated"
    rate = figures["cacheHitRate"]
    cuts, summaries = figures["cuts"], figures["compactionCount"]
    done = f"cuts {cuts:,} · summaries {summaries:,} · retrievals {figures['retrievals']:,}"
    return tag(
        "div",
        card("Net money saved", money(saved), bill, tone(saved)),
        card("Net tokens saved", short_count(net), tokens, tone(net)),
        third,
        card("Cache hits", _percent(rate), "no usage recorded" if rate is None else "cumulative"),
        card("Results reduced", f"{figures['compressedResults']:,}", done),
        class_="cards",
    )


def _session_row(address: Address, record: Record, figures: Figures) -> list[Child]:
    link = address.to(record.id, "/session", id=record.id)
    net, saved = figures["netTokens"], figures["netMoney"]
    estimated = "~" * (figures["basis"] == "estimated")
    return [
        tag("div", link, tag("small", _about(record))),
        _when(record),
        f"{figures['requests']:,}",
        _count(figures["contextTokens"]),
        _percent(figures["cacheHitRate"]),
        f"{figures['retrievals']:,}",
        tag("span", f"{estimated} {short_count(net)}".strip(), class_=tone(net)),
        tag("span", money(saved), class_=tone(saved)),
    ]


def _tool_costs(tools: Mapping[str, Counter[str]]) -> Html:
    whole = max(1, sum(counts["sent"] for counts in tools.values()))
    columns = ("Tool", "Results", "Tokens returned", "Shown when new", "Sent over all requests")
    rows = (
        [
            tool,
            f"{counts['results']:,}",
            *(short_count(counts[key]) for key in ("returned", "shown", "sent")),
            _percent(counts["sent"] / whole),
            charts.bar(counts["sent"] / whole),
        ]
        for tool, counts in sorted(tools.items(), key=lambda each: -each[1]["sent"])
    )
    listed = table((*columns, "Share", ""), rows) if tools else _empty("No tool has run yet.")
    return section("What each tool costs", listed)


def _change_row(address: Address, record: Record, change: Change) -> list[Child]:
    link = address.to("Compare", "/original", id=record.id, change=change.id)
    sizes = _count(change.chars_before), short_count(len(change.text))
    return [change.what, f"{change.request:,}", change.how, *sizes, link]


def _about(record: Record) -> str:
    return f"{record.header['model'] or 'unnamed model'} · {record.header['settings']['profile']}"


def _when(record: Record) -> str:
    return f"{datetime.fromtimestamp(record.updated):%Y-%m-%d %H:%M}"


def _count(value: int | None) -> str:
    return "--" if value is None else short_count(value)


def _percent(share: float | None) -> str:
    return "--" if share is None else f"{share:.1%}"


def _empty(words: str) -> Html:
    return tag("p", words, class_="quiet")
