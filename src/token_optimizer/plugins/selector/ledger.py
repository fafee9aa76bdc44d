"""Running sums over the surface, so that a step which cuts nothing does not walk the history."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from token_optimizer.plugins.selector.job import Job, Offer, tokens
from token_optimizer.values.messages import Node


class Ledger:
    """The offers for a list of candidates, oldest first. Each candidate is examined once."""

    def __init__(self) -> None:
        self.offers: list[Offer] = []
        self.saved = [0]
        """What the first n offers save together."""
        self._made_for: list[int] = []
        self._examined = 0

    def batch(self, candidates: int, required: int, examine: Callable[[int], Offer | None]) -> int:
        """How many offers for the first `candidates` it takes to save `required`, or all."""
        while self._examined < candidates and self.saved[-1] < required:
            if offer := examine(self._examined):
                self.offers.append(offer)
                self.saved.append(self.saved[-1] + offer.saving)
                self._made_for.append(self._examined)
            self._examined += 1
        return min(bisect_left(self._made_for, candidates), bisect_left(self.saved, required))


class Results:
    """The view of a surface's tool results."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self._sums = [0]

    def add(self, position: int, node: Node) -> None:
        if node.role == "tool":
            self.positions.append(position)
            self._sums.append(self._sums[-1] + tokens(node))

    @property
    def tokens(self) -> int:
        return self._sums[-1]

    def older(self, job: Job) -> int:
        """How many lie before the working set: the newest calls, the token tail and the unseen."""
        by_calls = len(self.positions) - job.policy.keep_calls
        by_tail = bisect_right(self._sums, self.tokens - job.policy.keep_tokens) - 1
        return max(0, min(by_calls, by_tail, bisect_left(self.positions, job.step.surface.seen)))
