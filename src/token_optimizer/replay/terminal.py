"""The report in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from token_optimizer.dashboard.markup import visible
from token_optimizer.measure.spending import PARTS
from token_optimizer.replay import tables
from token_optimizer.replay.summary import Summary

_BEST_SESSIONS, _WORST_SESSIONS, _SKIPPED_FILES = 5, 3, 3
_REST = "`--html FILE` and `--json` list every session, assumption and skipped file."


def show(summary: Summary, console: Console) -> None:
    _lead(summary, console)
    totals, skipped = summary.totals, summary.report["skipped"]
    if len(summary.report["profiles"]) > 1:
        _table(console, *tables.profiles(summary))
    if totals["sessions"] > 1:
        columns, rows = tables.sessions(summary)
        if (hidden := len(rows) - _BEST_SESSIONS - _WORST_SESSIONS) > 1:
            rows[_BEST_SESSIONS:-_WORST_SESSIONS] = [([f"… {hidden:,} more"], 0)]
        _table(console, columns, rows)
    whole = totals["baseline_bill"]
    parts = (
        ([PARTS[part], summary.money(whole and whole * share), f"{share:.0%}"], 0)
        for part, share in sorted(totals["baseline_shares"].items(), key=lambda pair: -pair[1])
        if share
    )
    _table(console, ("Where the money went", "Bill", "Share"), parts)
    unread = [f"Skipped {cause}" for cause in skipped[:_SKIPPED_FILES]]
    unread += [f"Skipped {len(skipped) - len(unread):,} more."] * (len(skipped) > len(unread))
    console.print()
    _list(console, [*summary.assumptions(), *unread, _REST])


def _lead(summary: Summary, console: Console) -> None:
    console.print(Text(summary.title, "bold"))
    if summary.caveat:
        console.print(Text(summary.caveat, "yellow"))
    grid = Table.grid(padding=(0, 2))
    colour = "red" if summary.is_loss else "green"
    for (label, amount, remark), style in ((summary.bill, ""), (summary.outcome, colour)):
        grid.add_row(Text(label), Text(amount, f"bold {style}", justify="right"), Text(remark))
    console.print("", grid, "")
    if (advice := summary.advice) and advice.command:
        command = Text(visible(advice.command), "bold")
        console.print(Text("To collect it:"), command, end="\n\n", soft_wrap=True)
    _list(console, [*(advice.remarks if advice else ()), *summary.findings()])


def _table(
    console: Console, columns: Sequence[str], rows: Iterable[tuple[Sequence[str], float]]
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(columns[0], overflow="fold")
    for column in columns[1:]:
        table.add_column(column, justify="right", no_wrap=True)
    for cells, saved in rows:
        table.add_row(*(Text(visible(cell)) for cell in cells), style="red" if saved < 0 else "")
    console.print("", table)


def _list(console: Console, items: Sequence[str]) -> None:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for item in items:
        grid.add_row("-", Text(visible(item)))
    console.print(grid)
