"""The report as one page that needs no other file."""

from __future__ import annotations

from collections.abc import Sequence

from token_optimizer.dashboard import charts
from token_optimizer.dashboard.markup import Child, Html, card, document, section, table, tag, tone
from token_optimizer.replay import tables
from token_optimizer.replay.report import Figures, change
from token_optimizer.replay.run import Replayed

_OPEN_CHARTS = 3


def page(report: Figures, replayed: Sequence[Replayed]) -> bytes:
    totals, sessions = report["totals"], report["sessions"]
    names = tables.short_names(sessions)
    parts = [
        tag("h1", tables.headline(report)),
        tag("p", tables.verdict(totals), class_="lead"),
        tag("div", *(_card(*each) for each in tables.comparison(totals)), class_="cards"),
    ]
    spent = table(("With no policy", "Bill", "Share"), tables.spending(totals))
    parts.append(section("Where the money went", spent))
    if len(report["profiles"]) > 1:
        parts.append(section("Profiles", _table("Profile", list(report["profiles"].items()))))
    if len(sessions) > 1:
        named = list(zip(names, sessions, strict=True))
        parts.append(section("Sessions", _table("Session", named)))
    drawn = (
        _chart(*each, report["profile"], is_open=number < _OPEN_CHARTS)
        for number, each in enumerate(zip(names, sessions, replayed, strict=True))
    )
    parts.append(section("Context per request", *drawn))
    for title, items in (("Assumptions", report["assumptions"]), ("Skipped", report["skipped"])):
        parts += [section(title, _bullets(items))] if items else []
    return document("Replay", tag("span", "Replay"), parts)


def _card(label: str, before: str, after: str, ratio: float | None) -> Html:
    if ratio is None:
        return card(label, after, "none with no policy" if before == "0" else "")
    detail = "prices unknown" if before == "--" else f"{before} → {after}"
    return card(label, change(ratio), detail, tone(1 - ratio))


def _table(first: str, rows: Sequence[tuple[str, Figures]]) -> Html:
    most = max(1, *(each["bill_ratio"] or 0 for _, each in rows))

    def cells(name: str, figures: Figures) -> list[Child]:
        ratio = figures["bill_ratio"] or 0
        return [name, *tables.row(figures), charts.bar(ratio / most, 1 / most)]

    return table((first, *tables.COLUMNS, "Bill, against no policy"), (cells(*r) for r in rows))


def _chart(name: str, figures: Figures, session: Replayed, profile: str, is_open: bool) -> Html:
    run = session.runs[profile]
    points = [
        charts.Point(
            call[-1].prompt_tokens,
            baseline.prompt_tokens,
            run.threshold,
            cut=any(charge.broke_cache for charge in call),
            retrieval=len(call) > 1,
        )
        for call, baseline in zip(run.calls, session.baseline, strict=True)
    ]
    about = f"{session.model or 'unnamed model'} · bill: {change(figures['bill_ratio'])}"
    summary = tag("summary", name, " ", tag("span", about, class_="quiet"))
    return tag("details", summary, charts.context(points), _bullets(session.notes), open=is_open)


def _bullets(items: Sequence[str]) -> Html | None:
    return tag("ul", *(tag("li", item) for item in items)) if items else None
