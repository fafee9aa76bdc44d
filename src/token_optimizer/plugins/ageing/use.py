"""When an exchange goes cold, meaning that the agent is unlikely to need it again.

Times are counted in tool results. An exchange's *stay* is how long it is kept before it is cold.
"""

from __future__ import annotations

from math import sqrt

from token_optimizer.plugins.ageing.exchanges import Exchange, Exchanges
from token_optimizer.values import Step

NEWEST = 6
"""This many of the newest results stay, even if they are superseded."""
STAY, _USUAL_TOKENS, _FEW_TOKENS = 24, 1000, 200
"""`STAY` is the stay of an exchange of the usual size. A smaller one stays longer."""
_CHANGES_STAY = 4
"""A change stays this many times longer, as an agent comes back to what it wrote."""
IN_HAND = 12
"""How long a file's exchanges stay after a change to it, and a read after it was used."""
UNUSED = 40
"""How long a read may wait to be used."""
_USUAL_REWRITE = 19
"""What writing a token again costs, in cache reads, at Claude's prices for an hour."""
_FREE_CUT = 0.5


def patience(step: Step) -> float:
    """The factor, up to 1, by which each exchange's stay is shortened.

    Where writing the cache is expensive, cuts are rare, and the wait for the next one already makes
    up most of the stay. Where the cache has expired, all that stays has to be written again.
    """
    read, extra = step.prices.cache_read, step.prices.cache_write - step.prices.cache_read
    share = (_USUAL_REWRITE * read / extra) ** 2 if extra > _USUAL_REWRITE * read else 1
    return share * (1 if step.cached else _FREE_CUT)


def cold_since(view: Exchanges, exchange: Exchange, patience: float) -> int:
    """The time from which the exchange is cold, which may lie in the future."""
    newest, lines = exchange.time + NEWEST, exchange.lines
    if newest > view.now:
        return newest
    if superseded := view.superseded_at(exchange):
        return max(superseded, newest)
    stay = patience * STAY * sqrt(_USUAL_TOKENS / max(_FEW_TOKENS, exchange.tokens))
    stay *= _CHANGES_STAY if exchange.changes else 1
    cold = newest + round(max(stay * lines.own_share, min(stay, lines.repeated_at - newest)))
    if cold > view.now or lines.own_share < 0.5:
        return cold
    if (changed := view.changed_at(exchange)) is not None:
        cold = max(cold, changed + IN_HAND)
    if exchange.reads:
        used = view.used_at(exchange)
        cold = max(cold, min(exchange.time + UNUSED, (used or view.now) + IN_HAND))
    return cold
