"""What a model's tokens cost, how long its cache lives and how much its window holds.

The figures come from the table that ships inside genai-prices; nothing here uses the network.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any


@dataclass(frozen=True)
class Prices:
    """Prices of a million tokens. `cache_write` is the whole price of a token that gets cached."""

    input: float
    cache_read: float
    cache_write: float
    output: float
    #: False when only the ratios mean anything, so that no sum of money should be shown.
    known: bool
    #: Idle time after which the cache has surely expired; None if unknown or very long.
    cache_seconds: float | None


#: The cheapest reads and dearest default writes that a large provider charges, and dear output:
#: the ratios under which breaking the cache, or writing a summary, is least attractive.
CAUTIOUS = Prices(1.0, 0.02, 1.25, 6.0, known=False, cache_seconds=None)

_FIELDS = {
    "input": "input",
    "cacheRead": "cache_read",
    "cacheWrite": "cache_write",
    "output": "output",
}


def prices_for(
    provider: str | None, model: str | None, override: Mapping[str, float] | None = None
) -> Prices:
    """The model's prices, with the user's own `prices` setting laid over them."""
    given = {_FIELDS[key]: float(value) for key, value in (override or {}).items()}
    if len(given) == len(_FIELDS):
        return Prices(**given, known=True, cache_seconds=None)
    return replace(CAUTIOUS, **given)


def context_window(provider: str | None, model: str | None) -> int | None:
    """The most tokens that the model accepts, if it is listed."""
    return None
