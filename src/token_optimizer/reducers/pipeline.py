"""Choose the reducer for an output."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from token_optimizer.reducers.diffs import reduce_diff
from token_optimizer.reducers.excerpt import reduce_excerpt
from token_optimizer.reducers.noise import reduce_noise
from token_optimizer.reducers.output import Output, Reducer
from token_optimizer.reducers.pages import reduce_html, reduce_snapshot
from token_optimizer.reducers.paths import reduce_paths
from token_optimizer.reducers.records import reduce_json
from token_optimizer.reducers.tables import reduce_table


@dataclass(frozen=True)
class Named:
    """Makes a reducer of a function."""

    name: str
    function: Callable[[Output, int | None], str | None]

    def __call__(self, output: Output, budget: int | None) -> str | None:
        return self.function(output, budget)


BUILT_IN: tuple[Reducer, ...] = (
    Named("diff", reduce_diff),
    Named("html", reduce_html),
    Named("json", reduce_json),
    Named("snapshot", reduce_snapshot),
    Named("paths", reduce_paths),
    Named("table", reduce_table),
    Named("noise", reduce_noise),
    Named("excerpt", reduce_excerpt),
)


@dataclass(frozen=True)
class Reduction:
    """A shorter text, and the name of the reducer that made it."""

    reducer: str
    text: str


def reduce(
    output: Output, budget: int | None = None, reducers: Iterable[Reducer] = BUILT_IN
) -> Reduction | None:
    """Ask each reducer in turn. The first answer that fits the budget decides.

    None means that the output is best left as it is, or that not even a gap's mark fits.
    """
    for reducer in reducers:
        text = reducer(output, budget)
        if text is not None and (budget is None or len(text) <= budget):
            return Reduction(reducer.name, text) if len(text) < len(output.text) else None
    return None
