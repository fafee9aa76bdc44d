"""What a model's tokens cost, how long its cache lives and how much its window holds.

The figures come from the table that ships inside genai-prices; nothing here uses the network.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache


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

    @property
    def rates(self) -> list[float]:
        """The four prices as events store them, which is in the order of the fields."""
        return [self.input, self.cache_read, self.cache_write, self.output]

    def cost(self, tokens: int, cached: int, output: int = 0) -> float:
        """Of a request of `tokens`, `cached` of them read from the cache, times a million."""
        return (
            cached * self.cache_read + (tokens - cached) * self.cache_write + output * self.output
        )


#: The cheapest reads, dearest default writes and dearest output among the large providers: the
#: ratios under which breaking the cache, or writing a summary, is least attractive.
_CAUTIOUS = {"input": 1.0, "cacheRead": 0.02, "cacheWrite": 1.25, "output": 6.0}
_TABLE_KEYS = {
    "input": "input_mtok",
    "cacheRead": "cache_read_mtok",
    "cacheWrite": "cache_write_mtok",
    "output": "output_mtok",
}
#: Claude's cache lasts five minutes or an hour, and which the caller chose is not visible here.
_CLAUDE_CACHE_SECONDS = 3600.0


@dataclass(frozen=True)
class _Listing:
    rates: Mapping[str, float]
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
    if listing and listing.rates.get("input") and "output" in listing.rates:
        rates, known = {**listing.rates, **given}, known or listing.own
    elif known:
        rates = given
    else:
        scale = next((given[key] / ratio for key, ratio in _CAUTIOUS.items() if given.get(key)), 1)
        rates = {key: ratio * scale for key, ratio in _CAUTIOUS.items()} | given
    # A price list that names no discount or surcharge has none.
    return Prices(
        input=rates["input"],
        cache_read=rates.get("cacheRead", rates["input"]),
        cache_write=rates.get("cacheWrite", rates["input"]),
        output=rates["output"],
        known=known,
        cache_seconds=_CLAUDE_CACHE_SECONDS if "claude" in (model or "").lower() else None,
    )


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
        # Of prices that rise with the prompt's length, the first tier stands for all.
        rates = {k: float(getattr(p, "base", p)) for k, p in prices.items() if p is not None}
        return _Listing(rates, found.context_window, own)
    return None


def _spellings(provider: str | None, model: str) -> Iterator[tuple[str | None, str, bool]]:
    """Ways to look a model up, best first. Frameworks put the provider before `/` or `:`."""
    provider = "deepseek" if provider == "deepseek-official" else provider
    if provider:
        yield provider, model, True
    if prefixed := re.fullmatch(r"([^/:]+)[/:](.+)", model):
        yield prefixed[1], prefixed[2], provider in (None, "litellm", prefixed[1])
    yield None, model.rpartition("/")[2], not provider and not prefixed
