"""When an exchange goes cold: when the agent is unlikely to need it. Times are in results."""

from __future__ import annotations

from math import sqrt

from token_optimizer.plugins.ageing.exchanges import Exchange, Exchanges
from token_optimizer.values import Step

NEWEST = 6
"""This many results stay, even if they are superseded."""
STAY, _USUAL_TOKENS, _FEW_TOKENS = 24, 1000, 200
"""How much longer an exchange of the usual size stays. A smaller one costs less to keep."""
_CHANGES_STAY = 4
"""An agent comes back to what it wrote this many times longer than to what it read or ran."""
IN_HAND = 12
"""What shows a file stays this long after a change to it, and a read this long after its use."""
UNUSED = 40
"""How long a read may wait to be used."""
_USUAL_REWRITE = 19
"""What writing a token again costs, in cache reads, at Claude's prices for an hour."""
_FREE_CUT = 0.5


def patience(step: Step) -> float:
    """The share of its stay that an exchange gets.

    Where a rewrite is dear, cuts are rare, and waiting for the next one is most of the stay. Where
    the cache is gone, all that stays has to be written again.
    """
    read, extra = step.prices.cache_read, step.prices.cache_write - step.prices.cache_read
    share = (_USUAL_REWRITE * read / extra) ** 2 if extra > _USUAL_REWRITE * read else 1
    return share * (1 if step.cached else _FREE_CUT)


def cold_since(view: Exchanges, exchange: Exchange, patience: float) -> int:
    """It may lie in the future."""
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
