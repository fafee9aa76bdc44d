"""The `codeSkeleton` reducer: of source that is too long, keep the declarations."""

from __future__ import annotations

import re
from itertools import accumulate, pairwise

from token_optimizer.reducers import sheet
from token_optimizer.reducers.gaps import Rank, fit
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.pipeline import Named
from token_optimizer.reducers.repeats import without_numbers

_DECLARATION = re.compile(
    r"\s*+(?:@\w|#include\b|from \S+ import |(?:import|package|use|using|export|def|class|func|fn"
    r"|function|interface|struct|enum|trait|impl|type|module|namespace|pub|public|protected|private"
    r"|async (?:def|fn|function))[ (<](?!=))"
)
_COMMENT = ("#", "//", "/*", '"""')
_LEAST_LINES, _LEAST_DECLARATIONS, _SAMPLED_LINES = 12, 3, 400
_SIGNATURE_LINES, _LAST_LINES = 6, 4
_MOST_CHARS = 2_000_000


def _skeleton(output: Output, budget: int | None) -> str | None:
    text = output.text
    if budget is None or len(text) > _MOST_CHARS or "\n@@ -" in text or not output.is_file:
        return None
    edges = accumulate((len(line) + 1 for line in text.removesuffix("\n").split("\n")), initial=0)
    lines = sheet.of_spans(text, [(a, min(b, len(text))) for a, b in pairwise(edges)])
    rows = lines.rows
    code = list(without_numbers(rows))
    declared = sum(map(bool, map(_DECLARATION.match, code[:_SAMPLED_LINES])))
    if len(rows) < _LEAST_LINES or declared < _LEAST_DECLARATIONS:
        return None
    return fit(lines, _ranks(code), budget)


def _ranks(code: list[str]) -> list[Rank]:
    ranks, depth, left = [], 0, 0
    for line in code:
        if _DECLARATION.match(line):
            rank, depth, left = Rank.DETAIL, 0, _SIGNATURE_LINES
        elif depth > 0 and left:
            rank, left = Rank.PLAIN, left - 1
        else:
            rank, left = Rank.CONTEXT if line.startswith(_COMMENT) else Rank.FOLDED, 0
        depth += line.count("(") - line.count(")")
        ranks.append(rank)
    return [*ranks[:-_LAST_LINES], *[Rank.SUMMARY] * _LAST_LINES]


SKELETON = Named("code-skeleton", _skeleton)
