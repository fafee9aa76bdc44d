"""What a session was billed, what was saved, and where the rest went."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from token_optimizer.measure import spending
from token_optimizer.measure.prices import prices_for
from token_optimizer.values.log import Figures


@dataclass(frozen=True)
class Bill:
    """The money of one session or of several. An amount is None where prices are unknown."""

    calls: int
    billed: float | None
    is_estimate: bool
    """Whether some of `billed` is our forecast, as the provider's usage is missing."""
    saved: float | None
    """Always an estimate, since the requests that it compares with were never sent."""
    parts: Mapping[str, float]
    """`billed`, split by the keys of `spending.PARTS`."""

    @property
    def share_saved(self) -> float | None:
        whole = (self.billed or 0) + (self.saved or 0)
        return self.saved / whole if self.saved is not None and whole > 0 else None

    @classmethod
    def of(
        cls, figures: Figures, provider: str | None, own_prices: Mapping[str, float] | None
    ) -> Bill:
        """The bill in a projection's figures. A proxy also bills calls that it left unchanged."""
        saved, proxy = figures["netMoney"], figures.get("proxy")
        billed = None if saved is None else figures["baselineMoney"] - saved
        steps = 0 if billed is None else billed - figures["summaryMoney"]
        calls, is_estimate = figures["requests"], figures["requestsWithUsage"] < figures["requests"]
        if proxy and proxy["replies"] > proxy["unpricedReplies"]:
            billed, is_estimate = proxy["billedMoney"], proxy["unpricedReplies"] > 0
        calls = max(calls, proxy["replies"]) if proxy else calls
        if billed is None:
            return cls(calls, None, False, None, {})
        listed = spending.added(
            spending.priced(tokens, prices_for(provider, model or None, own_prices))
            for model, tokens in figures["tokensByModel"].items()
        )
        # Long prompts may be dearer, and prices may have changed since, so the parts are scaled.
        steps = min(steps, billed)
        scale = steps / (sum(listed.values()) or 1)
        parts = {part: cost * scale for part, cost in listed.items()} | {"other": billed - steps}
        return cls(calls, billed, is_estimate, saved, parts)

    @classmethod
    def total(cls, bills: Sequence[Bill]) -> Bill:
        billed = [each.billed for each in bills if each.billed is not None]
        saved = [each.saved for each in bills if each.saved is not None]
        return cls(
            sum(each.calls for each in bills),
            sum(billed) if billed else None,
            any(each.is_estimate for each in bills),
            sum(saved) if saved else None,
            spending.added(each.parts for each in bills),
        )
