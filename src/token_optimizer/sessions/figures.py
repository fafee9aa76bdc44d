"""Running the projections. Their states are stored with a session, so reports need no replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from token_optimizer import diagnostics
from token_optimizer.values.log import Event, Projection

Figures = Mapping[str, Any]
"""By projection key: `version`, and `state`, which is None once the fold has raised."""


def fold(
    projections: Sequence[Projection], figures: Figures, events: Sequence[Event[Any]]
) -> Figures:
    if not events:
        return figures
    folded = {}
    for projection in projections:
        state = figures[projection.key]["state"] if figures else projection.initial
        try:
            for event in events if state is not None else ():
                state = projection.apply(state, event)
        except Exception as error:
            cause = diagnostics.describe(error)
            diagnostics.warn("a projection failed", projection=projection.key, cause=cause)
            state = None
        folded[projection.key] = {"version": projection.version, "state": state}
    return folded


def is_current(projections: Sequence[Projection], figures: Figures) -> bool:
    return all(figures.get(each.key, {}).get("version") == each.version for each in projections)


def view(projections: Sequence[Projection], figures: Figures) -> dict[str, Any]:
    """Our own figures, and every other projection's under its key."""
    states = ((p, figures[p.key]["state"] if figures else p.initial) for p in projections)
    views = {each.key: each.view(state) for each, state in states if state is not None}
    return {**views.pop("tokenOptimizer", {}), **views}
