"""Whether removing cached text is worth the cache that it breaks."""

from __future__ import annotations

from token_optimizer.measure.prices import Prices


def rewrite_cost(prices: Prices, rewritten: int) -> float:
    """What sending `rewritten` tokens anew costs, over reading them from the cache."""
    return rewritten * max(0.0, prices.cache_write - prices.cache_read)


def pays(prices: Prices, rent: float, rewritten: int) -> bool:
    """Whether the reads already paid for some text cover the rewrite that removing it forces.

    `rent` is the text's tokens times the requests that have carried it. Nobody knows how long a
    session will last, but one that stops right after such a cut has lost at most what it had
    already spent on that text, and one that goes on stops paying for it.
    """
    return rent * prices.cache_read >= rewrite_cost(prices, rewritten)
