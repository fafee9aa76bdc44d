"""Choose the reducer for an output."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from token_optimizer.reducers.changes import reduce_diff, reduce_history
from token_optimizer.reducers.listings import reduce_listing, reduce_tree
from token_optimizer.reducers.markup import reduce_html
from token_optimizer.reducers.output import Output, Reducer
from token_optimizer.reducers.reading import reduce_matches, reduce_read
from token_optimizer.reducers.records import reduce_json
from token_optimizer.reducers.runs import reduce_run
from token_optimizer.reducers.searches import reduce_search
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
    Named("read", reduce_read),
    Named("history", reduce_history),
    Named("search", reduce_search),
    Named("listing", reduce_listing),
    Named("matches", reduce_matches),
    Named("html", reduce_html),
    Named("json", reduce_json),
    Named("tree", reduce_tree),
    Named("table", reduce_table),
    Named("run", reduce_run),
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
