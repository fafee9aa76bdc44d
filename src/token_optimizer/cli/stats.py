"""`token-optimizer stats`: what was saved, over all sessions or in one."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from token_optimizer import Host
from token_optimizer.cli import explain as explanation
from token_optimizer.cli.options import json_option, patch_option, prefix_option
from token_optimizer.measure import holdout
from token_optimizer.measure.report import percent, short_count, short_money, totals
from token_optimizer.settings.rules import nearest
from token_optimizer.stores.choice import archives_of
from token_optimizer.stores.inheritance import events_of
from token_optimizer.values import Record

Report = dict[str, Any]
_LISTED = 30


@click.command()
@click.argument("session", required=False)
@click.option("--explain", is_flag=True, help="Say why each result was or was not compressed.")
@prefix_option
@patch_option
@json_option
def stats(
    session: str | None, explain: bool, prefix: str, patches: Sequence[Path], as_json: bool
) -> None:
    """Show the net savings of all sessions, or of SESSION."""
    if explain and session is None:
        raise click.UsageError("--explain needs a SESSION; `token-optimizer stats` lists them")
    with Host.load(patches=patches) as host:
        if not host.hook.session_projections() and not explain:
            raise click.ClickException("no figures are kept while the row 'projection' is disabled")
        report = (
            _overview(host, prefix) if session is None else _one(host, prefix, session, explain)
        )
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        lines = _overview_lines(report) if session is None else _session_lines(report)
        click.echo("\n".join(map(_printable, lines)))


def _overview(host: Host, prefix: str) -> Report:
    records = host.log.records(prefix)
    sessions = [_describe(host, record) for record in records]
    agents = list(map(host.agent_of, records))
    spaces = [("log", host.log.space())]
    spaces += [("archive", a.space(agents)) for a in archives_of(host.context).values() if a]
    return {
        "home": host.settings.place,
        "totals": totals(sessions),
        **({"holdout": compared} if (compared := holdout.compare(sessions)) else {}),
        "sessions": sessions,
        "disk": [
            {"kind": kind, "path": place, "bytes": size}
            for kind, space in spaces
            for place, size in space.items()
        ],
    }


def _one(host: Host, prefix: str, session: str, explain: bool) -> Report:
    records = host.log.records(prefix)
    if (record := next((each for each in records if each.id == session), None)) is None:
        hint = nearest(session, (each.id for each in records))
        place = host.settings.place
        raise click.ClickException(_printable(f"{place} has no session '{session}'{hint}"))
    report = _describe(host, record)
    if explain:
        settings = host.agent_of(record).settings
        report["explanation"] = explanation.explain(events_of(host.log, session), settings)
    return report


def _describe(host: Host, record: Record) -> Report:
    return {
        "id": record.id,
        "profile": record.header["settings"]["profile"],
        "model": record.header["model"],
        "parent": record.header["parent"],
        "labels": record.labels,
        "updated": record.updated,
        **host.projection_of(record),
    }


def _overview_lines(report: Report) -> Iterator[str]:
    sessions = report["sessions"]
    if not sessions:
        yield f"No sessions yet in {report['home']}."
        return
    yield from _figure_lines(report["totals"])
    yield ""
    if "holdout" in report:
        yield from _holdout_lines(report["holdout"])
        yield ""
    row = "{:<16}  {:<12}  {:>8}  {:>10}  {:>9}  {:<9}  {:>9}  {}".format
    yield row(
        "last used", "profile", "requests", "net tokens", "net money", "basis", "cache hit", "id"
    )
    for each in sessions[:_LISTED]:
        yield row(
            time.strftime("%Y-%m-%d %H:%M", time.localtime(each["updated"])),
            each["profile"],
            each.get("requests", 0),
            short_count(each.get("netTokens", 0)),
            short_money(each.get("netMoney")),
            each.get("basis", "--"),
            percent(each.get("cacheHitRate")),
            each["id"],
        )
    if len(sessions) > _LISTED:
        yield f"and {len(sessions) - _LISTED:,} older sessions, which --json lists"
    yield ""
    for each in report["disk"]:
        yield f"{each['kind'].capitalize():<8}{each['bytes'] / 1e6:>9,.2f} MB  {each['path']}"


def _holdout_lines(compared: Report) -> Iterator[str]:
    counts = compared["conversations"]
    sizes = f"{counts['optimized']:,} conversations optimized and {counts['heldOut']:,} held out"
    if compared["calls"] is None:
        yield f"Holdout:         {sizes}: too few to compare, as each group needs {holdout.FEWEST}."
        return
    yield f"Holdout:         {sizes}"
    row = "{:<16} {:>10} {:>10} {:>11}  {}".format
    yield row("mean of one", "optimized", "held out", "difference", "95% interval")
    for key, name in (("cost", "billed cost"), ("calls", "calls"), ("retrievals", "retrievals")):
        if (means := compared[key]) is None:
            yield f"{name:<16} too few conversations have known prices"
            continue
        show = short_money if key == "cost" else "{:,.2f}".format
        low, high = means["interval"]
        interval = f"{show(low)} to {show(high)}" + ", so no clear difference" * (low <= 0 <= high)
        yield row(name, *(show(means[k]) for k in ("optimized", "heldOut", "difference")), interval)


def _session_lines(report: Report) -> Iterator[str]:
    if "netTokens" in report:
        yield from _figure_lines(report)
        yield f"Context now:     {_context(report['contextTokens'], report['contextWindow'])}"
    about = [report["id"], f"profile {report['profile']}"]
    about += [f"{key} {report[key]}" for key in ("model", "parent") if report[key]]
    about += [f"{key} {value}" for key, value in report["labels"].items()]
    yield f"Session:         {', '.join(about)}"
    if "explanation" in report:
        yield from explanation.lines(report["explanation"])


def _figure_lines(figures: Mapping[str, Any]) -> Iterator[str]:
    baseline, money = figures["baselinePromptTokens"], figures["netMoney"]
    of_tokens = f" of {short_count(baseline)}" if baseline else ""
    saved = f"{short_count(figures['netTokens'])}{of_tokens} tokens"
    yield f"Net saved:       {saved} ({figures['basis']})"
    if money is not None:
        unpriced = figures.get("unpricedSessions")
        rest = f", leaving out {unpriced:,} without known prices" if unpriced else ""
        bill = short_money(figures["baselineMoney"])
        yield f"Net money:       {short_money(money)} of {bill}{rest}"
    names = {
        "sessions": "sessions",
        "requests": "requests",
        "compressedResults": "results reduced",
        "cuts": "cuts",
        "compactionCount": "summaries",
        "retrievals": "retrievals",
    }
    counts = (f"{name} {figures[key]:,}" for key, name in names.items() if key in figures)
    yield f"Counts:          {', '.join(counts)}"
    if proxy := figures.get("proxy"):
        billed = f"{proxy['replies']:,} calls billed {short_money(proxy['billedMoney'])}"
        unpriced = f"{proxy['unpricedReplies']:,} without usage or price"
        resent = f"{proxy['resentRequests']:,} sent again unchanged"
        yield f"Through a proxy: {billed}, {unpriced}, {resent}"
    yield f"Cache hit rate:  {percent(figures['cacheHitRate'])} (cumulative, of recorded usage)"


def _context(used: int | None, window: int | None) -> str:
    if used is None:
        return "--"
    if not window:
        return f"~{short_count(used)}"
    return f"{short_count(used)} / {short_count(window)} ({percent(min(1, used / window))})"


def _printable(line: str) -> str:
    """Escape what a terminal should not be sent.

    A model names its tools, so a name may hold escape sequences or half a surrogate pair.
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
