"""Which requests missed the provider's cache, and why."""

from __future__ import annotations

from dataclasses import dataclass

from token_optimizer.measure.bill import Forecast
from token_optimizer.values import Event, Usage, events

CAUSES = {
    "pause": "pause",
    "changed": "changed model, system prompt or tools",
    "ours": "our cut",
    "edited": "history changed by the agent",
    "unexplained": "unexplained",
}
_LEAST_TOKENS, _LEAST_SHARE = 1024, 0.05
"""Providers cache in blocks, so a small shortfall is no miss."""


@dataclass(frozen=True, slots=True)
class Miss:
    cause: str
    """A key of `CAUSES`."""
    tokens: int
    """The tokens that had been sent before, and were not read from the cache."""
    pause: float
    """The seconds since the request before."""

    @property
    def why(self) -> str:
        minutes = round(self.pause / 60)
        length = f"{minutes} min" if minutes < 120 else f"{minutes / 60:,.0f} h"
        return f"pause of {length}" if self.cause == "pause" else CAUSES[self.cause]


def miss_of(
    request: Event[events.Request], billed: Usage, previous: Event[events.Request], sent: int
) -> Miss | None:
    """The request's cache miss, or None if it had none.

    `sent` is how many of the previous prompt's tokens are left after our cuts.
    """
    forecast, sent = Forecast(**request.data["forecast"]), min(sent, billed.prompt)
    lost, least = sent - billed.cache_read, max(_LEAST_TOKENS, _LEAST_SHARE * sent)
    if lost < least or forecast.writes == "uncached":  # The latter: this provider has no cache.
        return None
    if previous.data["cache"]["head"] not in ("", request.data["cache"]["head"]):
        cause = "changed"
    elif not forecast.warm:
        cause = "pause"
    elif forecast.cut or request.data["edited"]:
        cause = "ours"
    elif _extends(request.data["cache"], previous.data["cache"]):
        cause = "unexplained"
    else:
        cause = "edited"
    return Miss(cause, lost, request.time - previous.time)


def _extends(cache: events.Cache, previous: events.Cache) -> bool:
    """Whether a request starts with the one before, whose end is then among its cache entries."""
    return all(end in cache["entries"] for end in previous["entries"][:1])
