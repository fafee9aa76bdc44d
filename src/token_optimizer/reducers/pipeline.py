"""Choose the reducer for an output."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from token_optimizer.reducers.output import Output, Reducer

BUILT_IN: tuple[Reducer, ...] = ()


@dataclass(frozen=True)
class Reduction:
    """A shorter text, and the name of the reducer that made it."""

    reducer: str
    text: str


def reduce(
    output: Output, budget: int | None = None, reducers: Iterable[Reducer] = BUILT_IN
) -> Reduction | None:
    """Return the first reduction that is shorter than the output and fits the budget."""
    for reducer in reducers:
        text = reducer(output, budget)
        if text is not None and len(text) < len(output.text) and len(text) <= (budget or len(text)):
            return Reduction(reducer.name, text)
    return None
