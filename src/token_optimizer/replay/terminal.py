"""The report in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from token_optimizer.dashboard.markup import visible
from token_optimizer.replay import tables
from token_optimizer.replay.report import Figures, change


def show(report: Figures, console: Console) -> None:
    totals, sessions = report["totals"], report["sessions"]
    console.print(Text(tables.headline(report), "bold"))
    if len(sessions) > 1:
        named = zip(tables.short_names(sessions), sessions, strict=True)
        console.print(_table(("Session", *tables.COLUMNS), ([n, *tables.row(s)] for n, s in named)))
    if len(report["profiles"]) > 1:
        rows = ([name, *tables.row(each)] for name, each in report["profiles"].items())
        console.print(_table(("Profile", *tables.COLUMNS), rows))
    console.print(_table(("Where the money went", "Bill", "Share"), tables.spending(totals)))
    compared = tables.comparison(totals)
    rows = ([*cells, "" if ratio is None else change(ratio)] for *cells, ratio in compared)
    console.print(_table(("", "No policy", report["profile"], "Change"), rows))
    console.print(Text(tables.verdict(totals), "bold"))
    notes = [f"{each['name']}: {note}" for each in sessions for note in each["notes"]]
    _list(console, "Assumptions", report["assumptions"])
    _list(console, "Notes", notes)
    _list(console, "Skipped", report["skipped"])


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(columns[0], overflow="fold")
    for column in columns[1:]:
        heading = column.replace(" ", "\n") if column in tables.COLUMNS else column
        table.add_column(heading, justify="right", no_wrap=True)
    for name, *cells in rows:
        table.add_row(Text(visible(name)), *(Text(cell, _colour(cell)) for cell in cells))
    return table


def _colour(cell: str) -> str:
    return "green" if cell.endswith("less") else "red" if cell.endswith("more") else ""


def _list(console: Console, title: str, items: Sequence[str]) -> None:
    if items:
        grid = Table.grid(padding=(0, 1))
        grid.add_column()
        grid.add_column(overflow="fold")
        for item in items:
            grid.add_row("-", Text(visible(item)))
        console.print(Text(f"\n{title}", "bold"), grid, sep="")
