"""Comparing the conversations that the proxy optimized with those that it held out at random."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, variance
from typing import Any

OPTIMIZED, HELD_OUT = "optimized", "held-out"
FEWEST = 10
"""The fewest conversations in each group. With fewer, an interval means little."""
_Z = 1.96


def compare(sessions: Iterable[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Means for a conversation, and their difference with its 95% interval. None with no holdout.

    Each of `sessions` has its projection's keys, and `id`, `parent` and `labels`. A sub-agent or a
    fork is added to the conversation that it came from, since it was not drawn by itself.
    """
    drawn = {each["id"]: each for each in sessions if "group" in each["labels"]}
    if not drawn:
        return None
    sums = defaultdict[str, dict[str, float]](lambda: defaultdict(float))
    for session in drawn.values():
        root, proxy = session, session.get("proxy", {})
        for _ in drawn:  # Bounded, should a log's parents form a cycle.
            if root["parent"] not in drawn:
                break
            root = drawn[root["parent"]]
        sums[root["id"]]["cost"] += proxy.get("billedMoney", 0)
        sums[root["id"]]["calls"] += proxy.get("replies", 0)
        sums[root["id"]]["unpriced"] += proxy.get("unpricedReplies", 0)
        sums[root["id"]]["retrievals"] += session.get("retrievals", 0)
    groups = [
        [
            each
            for id, each in sums.items()
            if drawn[id]["labels"]["group"] == name and each["calls"]
        ]
        for name in (OPTIMIZED, HELD_OUT)
    ]
    priced = [[each for each in group if each["unpriced"] < each["calls"]] for group in groups]
    return {
        "conversations": {"optimized": len(groups[0]), "heldOut": len(groups[1])},
        **{
            key: _difference(*([each[key] for each in group] for group in both))
            for key, both in (("cost", priced), ("calls", groups), ("retrievals", groups))
        },
    }


def _difference(optimized: Sequence[float], held_out: Sequence[float]) -> dict[str, Any] | None:
    """Welch's interval. None if either group has too few."""
    if min(len(optimized), len(held_out)) < FEWEST:
        return None
    parts = [(variance(group) / len(group), len(group) - 1) for group in (optimized, held_out)]
    spread, margin = sum(part for part, _ in parts), 0.0
    if spread:
        freedom = 1 / sum((part / spread) ** 2 / degrees for part, degrees in parts)
        # Student's quantile by its series in 1/freedom, which is within 0.2% from 9 on.
        first, second = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
        margin = (_Z + first / freedom + second / freedom**2) * math.sqrt(spread)
    difference = fmean(optimized) - fmean(held_out)
    return {
        "optimized": fmean(optimized),
        "heldOut": fmean(held_out),
        "difference": difference,
        "interval": [difference - margin, difference + margin],
    }
