"""The ranks of a run's rows while they are being decided."""

from __future__ import annotations

from collections.abc import Iterable

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.gaps import Rank
from token_optimizer.reducers.outline import Kind, Outline
from token_optimizer.reducers.templates import Family

FEW_FAILURES, MANY_FAILURES, FAILURE_ROWS = 12, 40, 80


class Ranking:
    """Every row starts folded. Each stage raises the rows that a reader would miss."""

    def __init__(self, rows: list[str]) -> None:
        self.outline = Outline(rows)
        self.ranks = [Rank.FOLDED] * len(rows)
        self.groups: list[list[int]] = []
        """Rows that are alike. The first says how many of the others are folded."""
        self.rows: dict[Kind, list[int]] = {kind: [] for kind in Kind}
        for row, kind in enumerate(self.outline.kinds):
            self.rows[kind].append(row)
        self.families: dict[int, Family] = {}
        """The family of each row of ordinary text."""

    def keep(self, rows: Iterable[int], rank: Rank) -> None:
        """Raise rows to at least this rank."""
        for row in rows:
            self.ranks[row] = max(self.ranks[row], rank)

    def keep_text(self, rows: Iterable[int], rank: Rank) -> None:
        """The same for ordinary text only, so that context brings back no passes or frames."""
        self.keep(filter(self.families.__contains__, rows), rank)


def telling_failures(family: Family) -> list[int]:
    """All of a few failures. Of many: each wording, the odd ones, the first and the last."""
    rows = family.rows
    if len(rows) <= FEW_FAILURES:
        return rows
    said = {signs.without_numbers(" ".join(family.tokens[row])): row for row in reversed(rows)}
    odd = [rows[i] for i in outliers.standouts(family.columns)]
    return sorted({*sorted(said.values())[:MANY_FAILURES], *odd, rows[-1]})
