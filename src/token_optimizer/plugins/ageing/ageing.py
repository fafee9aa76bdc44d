"""When to age, and from where in the history.

An *exchange* is one reply and its tool results. It is *cold* once the agent seems done with it. A
cut makes the provider write its cache again, and *pays back* when it saves more than that costs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.measure.bill import has_paid_back, rewrite_cost
from token_optimizer.plugins.ageing import drafts, use
from token_optimizer.plugins.ageing.exchanges import Exchange, Exchanges
from token_optimizer.plugins.ageing.removal import Removal
from token_optimizer.values import Plan, Step, events

COMPONENT = "ageing"
RISK = 0.02
"""The share of the unoptimized bill so far that a cut may cost, beyond what is already saved."""
HORIZON = 40
"""The requests over which the places to start a cut are compared."""
_PAYBACK = 0.7
"""The share of a cut's saving that is counted on, since retrievals take some of it back."""
RETRIEVALS, WITHIN_REPLIES = 3, 20
"""`RETRIEVALS` retrieving replies in the last `WITHIN_REPLIES` show that old text is needed."""
_WORTH_A_REWRITE = 3
"""How many tokens are worth writing again at the next cut, to let it remove one more."""
_EXCHANGES_A_REQUEST = 32
"""With more exchanges than this to weigh, only some requests weigh them, to bound the work."""
_GIVEN_UP = 200
"""An exchange that still offers no saving after this many results is not looked at again."""
_RELIEF = 0.75
"""At the threshold, ageing averts a summary only if it gets the prompt to this share of it."""
_LEAST_TOKENS = 1000


class Ageing:
    def __init__(self, context: Context) -> None:
        if context.settings["compaction"] and context.settings["ageing"]:
            context.register(_Listener(context))


class _Cold(NamedTuple):
    exchange: Exchange
    saving: int
    requests: int
    """How many requests have carried the exchange since it went cold."""


class _Listener:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl
    def agent_pressure(self, step: Step) -> Plan | None:
        # A request that has been made once is made again as it was.
        repeated = step.cached == len(step.surface) and not step.at_threshold
        if step.agent.settings["profile"] != "lean" or repeated:
            return None
        if step.applied and step.applied[-1].component == COMPONENT:
            return None
        view = step.surface.view(Exchanges)
        is_routine = step.cached and not (step.at_threshold or step.at_user_turn or step.applied)
        interval = 2 ** (len(view.live) // _EXCHANGES_A_REQUEST).bit_length()
        if is_routine and view.requests_since(0) % interval:
            return None
        removal = Removal(step, view)
        if not isinstance(batch := _choose(step, view, removal), str):
            return self._plan(step, view, removal, batch)
        last, skip = step.agent.log.last(events.SKIP), {"component": COMPONENT, "reason": batch}
        if not last or last.data != skip:
            step.agent.log.record(events.SKIP, skip)
        return None

    def _plan(self, step: Step, view: Exchanges, removal: Removal, batch: Sequence[_Cold]) -> Plan:
        going = [each.exchange for each in reversed(batch)]
        planned = list(map(removal.draft, going))
        self._context.archive_all(step.agent, (text for each in planned for text in each.originals))
        old = reversed(step.surface[going[0].start : removal.old_reasoning_end(going[-1])])
        return Plan(
            COMPONENT,
            drafts.joined(step.surface, [edit for draft in planned for edit in draft.edits]),
            {"rewrittenTokens": _rewritten(step, going[0].start, sum(c.saving for c in batch))},
            reasoning_through=next((node.key for node in old if node.role == "tool"), None),
            next_cut=_next_cut(step, view, removal, going),
        )


def _choose(step: Step, view: Exchanges, removal: Removal) -> Sequence[_Cold] | str:
    """The batch that gains most among those that pay, or the reason why there is none.

    A cut breaks the cache from its first edit on, so a batch is all that is cold from there.
    """
    if step.must_wait_for_user:
        return "signed-reasoning"
    if not (cold := _cold(step, view, removal)):
        return "no-cold-results"
    if step.limits and step.at_threshold:
        freed, threshold = sum(each.saving for each in cold), step.limits.threshold
        if step.pressure - freed <= _RELIEF * threshold:
            return cold
        if step.agent.settings["auto"]:
            return "summary-due"
        if freed >= (1 - _RELIEF) * threshold:  # No summary will come, so nothing else makes room.
            return cold
    if view.retrievals(WITHIN_REPLIES) >= RETRIEVALS:
        return "agent-is-retrieving"
    if step.bills is None:  # A first request is left as it is, so a fork keeps its parent's prefix.
        return "not-yet-paid-back"

    prices, (spent, baseline) = step.prices, step.bills
    allowance = max(0, baseline - spent + RISK * baseline) * 1e6
    best, best_gain, saving, rereads = 0, 0.0, 0, 0
    end = removal.reasoning_end(cold[0].exchange)
    for count, (exchange, freed, requests) in enumerate(cold, 1):
        freed, end = freed + view.reasoning(exchange.start, end), min(end, exchange.start)
        saving, rereads = saving + freed, rereads + freed * requests
        rewritten = _rewritten(step, exchange.start, saving)
        cost, each_request = rewrite_cost(prices, rewritten), saving * prices.cache_read
        gain = each_request * HORIZON - cost
        is_safe = cost - each_request <= allowance and saving >= _LEAST_TOKENS
        if gain > best_gain and is_safe and has_paid_back(prices, _PAYBACK * rereads, rewritten):
            best, best_gain = count, gain
    return cold[:best] or "not-yet-paid-back"


def _cold(step: Step, view: Exchanges, removal: Removal) -> list[_Cold]:
    """The exchanges that may go, newest first. One stays while a result that stays points to it."""
    cold, needed, spent = [], set[str](), set()
    patience, seen, first = use.patience(step), step.surface.seen, step.surface.compacted
    for exchange in reversed(view.live):
        since = use.cold_since(view, exchange, patience)
        is_needed = needed and any(node.key in needed for node in exchange.nodes)
        needs = [key for node in exchange.nodes for key in node.needs]
        if since <= view.now and first <= exchange.start and exchange.end < seen and not is_needed:
            if exchange.subjects and (saving := removal.saving(exchange)) > 0:
                cold.append(_Cold(exchange, saving, view.requests_since(since)))
                continue
            if not needs and (not exchange.subjects or view.now - exchange.time > _GIVEN_UP):
                spent.add(exchange)
        needed.update(needs)
    if spent:
        view.live = [each for each in view.live if each not in spent]
    return cold


def _rewritten(step: Step, start: int, saving: int) -> int:
    """The cached tokens that survive a cut from `start`, and so have to be written again."""
    return max(0, step.cache_lost(start) - saving)


def _next_cut(
    step: Step, view: Exchanges, removal: Removal, going: Sequence[Exchange]
) -> str | None:
    """The key of the node where the next cut is likely to start, for a cache breakpoint.

    Old exchanges are passed over if they are small beside what would be written again after them.
    """
    gone, surface = set(going), step.surface
    best, best_gain, freed, ageable = None, float("-inf"), 0, 0
    for exchange in reversed(view.live):
        saving = max(0, removal.saving(exchange))
        if exchange in gone:
            freed += saving
        elif saving:
            ageable += saving
            gain = _WORTH_A_REWRITE * ageable - (surface.tokens(exchange.start) - freed - ageable)
            if gain > best_gain:
                best, best_gain = exchange.nodes[0].key, gain
    return best
