"""What a model's tokens cost, and how much its window holds.

The figures come from the table that ships inside genai-prices; nothing here uses the network.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from operator import add
from typing import Any


@dataclass(frozen=True)
class Usage:
    """The tokens that a provider billed. The counts of the prompt do not overlap."""

    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    #: Written for the longer lifetime, which costs more: Claude's hour, or OpenAI's twelve.
    long_cache_write: int = 0
    #: Where one reply took several passes, the prompt of the last. The others are their sums.
    context: int = 0

    @property
    def prompt(self) -> int:
        return self.uncached + self.cache_read + self.cache_write + self.long_cache_write

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Prices:
    """Prices of a million tokens. A write's is the whole price of a token that gets cached."""

    input: float
    cache_read: float
    cache_write: float
    output: float
    long_cache_write: float
    #: False when only the ratios mean anything, so that no sum of money should be shown.
    known: bool
    #: The prices of every token in a prompt that is longer than so many, in rising order.
    tiers: tuple[tuple[int, "Prices"], ...] = ()

    def at(self, prompt: int) -> "Prices":
        return next((tier for start, tier in reversed(self.tiers) if prompt > start), self)

    def cost(self, usage: Usage) -> float:
        rates = self.at(usage.context or usage.prompt)
        written = usage.cache_write * rates.cache_write
        written += usage.long_cache_write * rates.long_cache_write
        read = usage.uncached * rates.input + usage.cache_read * rates.cache_read
        return (read + written + usage.output * rates.output) / 1e6


#: The cheapest reads, dearest default writes and dearest output among the large providers: the
#: ratios under which breaking the cache, or writing a summary, is least attractive.
_CAUTIOUS = {"input": 1.0, "cacheRead": 0.02, "cacheWrite": 1.25, "output": 6.0}
_TABLE_KEYS = {
    "input": "input_mtok",
    "cacheRead": "cache_read_mtok",
    "cacheWrite": "cache_write_mtok",
    "longCacheWrite": "cache_write_1h_mtok",
    "output": "output_mtok",
}
#: A long-lived cache write's price as a multiple of the input price, where none is listed.
_LONG_WRITE = 2.5


@dataclass(frozen=True)
class _Listing:
    #: By the length of prompt above which they apply, from 0.
    tiers: Mapping[int, Mapping[str, float]]
    window: int | None
    #: False for the maker's listing of a model that some other provider serves.
    own: bool


def prices_for(
    provider: str | None, model: str | None, override: Mapping[str, float] | None = None
) -> Prices:
    """The model's prices, with the user's `prices` setting laid over them."""
    given = {key: float(value) for key, value in (override or {}).items()}
    listing = None if given.keys() >= _CAUTIOUS.keys() else _listing(provider, model)
    known = given.keys() >= {"input", "cacheRead", "output"}
    if listing and listing.tiers[0].get("input") and "output" in listing.tiers[0]:
        known = known or listing.own
        (_, base), *tiers = ((n, _sheet({**r, **given}, known)) for n, r in listing.tiers.items())
        return replace(base, tiers=tuple(tiers))
    if known:
        return _sheet(given, known)
    scale = next((given[key] / ratio for key, ratio in _CAUTIOUS.items() if given.get(key)), 1)
    return _sheet({key: ratio * scale for key, ratio in _CAUTIOUS.items()} | given, known)


def _sheet(rates: Mapping[str, float], known: bool) -> Prices:
    """Prices from listed rates. A list that names no discount or surcharge has none."""
    plain = rates["input"]
    written = rates.get("cacheWrite", plain)
    long = rates.get(
        "longCacheWrite", max(written, _LONG_WRITE * plain) if written > plain else plain
    )
    return Prices(plain, rates.get("cacheRead", plain), written, rates["output"], long, known)


def context_window(provider: str | None, model: str | None) -> int | None:
    """The most tokens that the model accepts, if it is listed."""
    listing = _listing(provider, model)
    return listing.window if listing else None


@lru_cache(maxsize=256)
def _listing(provider: str | None, model: str | None) -> _Listing | None:
    if not model:
        return None
    from genai_prices.data_snapshot import get_snapshot

    # Midnight is off-peak wherever there is a peak, so figures do not move during the day.
    today = datetime.now(UTC).replace(hour=0, minute=0)
    for seller, name, own in _spellings(provider, model):
        try:
            _, found = get_snapshot().find_provider_model(name, None, seller, None)
        except LookupError:
            continue
        listed = found.get_prices(today)
        prices = {key: getattr(listed, field, None) for key, field in _TABLE_KEYS.items()}
        prices = {key: price for key, price in prices.items() if price is not None}
        starts = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
        tiers = {n: {key: _above(n, p) for key, p in prices.items()} for n in sorted({0, *starts})}
        return _Listing(tiers, found.context_window, own)
    return None


def _above(start: int, price: Any) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price))


def _spellings(provider: str | None, model: str) -> Iterator[tuple[str | None, str, bool]]:
    """Ways to look a model up, best first. Frameworks put the provider before `/` or `:`."""
    provider = "deepseek" if provider == "deepseek-official" else provider
    if provider:
        yield provider, model, True
    if prefixed := re.fullmatch(r"([^/:]+)[/:](.+)", model):
        yield prefixed[1], prefixed[2], provider in (None, "litellm", prefixed[1])
    yield None, model.rpartition("/")[2], not provider and not prefixed
