"""When to age, and from where in the history."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from token_optimizer.context import Context
from token_optimizer.hookspecs import hookimpl
from token_optimizer.measure import payback
from token_optimizer.plugins.history import digests
from token_optimizer.plugins.history.digests import Digests, Draft
from token_optimizer.plugins.history.exchanges import Exchange, Exchanges
from token_optimizer.values.plans import Plan, Step

COMPONENT = "ageing"
RISK = 0.045
"""The share of the unoptimized bill so far that a cut may cost, beyond what is already saved."""
HORIZON = 40
"""The requests over which the places to start a cut are compared."""
_RELIEF = 0.75
"""At the threshold, ageing spares a summary only if it gets the prompt below this share of it."""
_LEAST_TOKENS = 1000
_RESULT_SHARE, _ARGUMENT_SHARE, _ENTRY_TOKENS = 0.95, 0.85, 20
"""First guesses at what a placeholder saves. A cut is made only on the real figures."""


class Ageing:
    def __init__(self, context: Context) -> None:
        if context.settings["compaction"] and context.settings["ageing"]:
            context.register(_Listener(context))


@dataclass(frozen=True)
class _Batch:
    exchanges: Sequence[Exchange]
    saving: int
    rewritten: int
    """The cached tokens that survive the cut, and so have to be written again."""


class _Listener:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl
    def agent_pressure(self, step: Step) -> Plan | None:
        # A request that has been made once is made again as it was.
        repeated = step.cached == len(step.surface) and not step.is_pressed
        if step.agent.settings["profile"] != "lean" or repeated:
            return None
        if isinstance(batch := _choose(step), _Batch):
            drafts = _draft(step, batch)
            # Now that the placeholders are written, the savings are known and not guessed.
            if isinstance(batch := _choose(step, among=list(drafts)), _Batch):
                if len(batch.exchanges) < len(drafts):
                    drafts = _draft(step, batch)
                return self._plan(step, batch, list(drafts.values()))
        last = step.agent.log.last("skip")
        if not last or (last.data.get("component"), last.data["reason"]) != (COMPONENT, batch):
            step.agent.log.record("skip", component=COMPONENT, reason=batch)
        return None

    def _plan(self, step: Step, batch: _Batch, drafts: Sequence[Draft]) -> Plan:
        self._context.archive_all(step.agent, (text for each in drafts for text in each.originals))
        edits = [edit for draft in reversed(drafts) for edit in draft.edits]
        return Plan(
            COMPONENT, digests.gather(step.surface, edits), {"rewrittenTokens": batch.rewritten}
        )


def _choose(step: Step, among: Sequence[Exchange] | None = None) -> _Batch | str:
    """The batch that gains most among those that pay, or the reason why there is none.

    A cut breaks the cache from its first edit on, so a batch is all that is cold from there.
    """
    surface, prices = step.surface, step.agent.prices
    view = surface.view(Exchanges)
    if among is None:
        view.old = [each for each in view.old if _saving(step, each) > 0]
        among = [each for each in reversed(view.old) if each.cold_since <= view.replies]
    if not (cold := [each for each in among if _saving(step, each) > 0]):
        return "no-cold-results"
    if not step.may_edit_sent:
        return "signed-reasoning"
    if step.limits and step.is_pressed:
        saving = sum(_saving(step, each) for each in cold)
        relieves = step.pressure - saving <= _RELIEF * step.limits.threshold
        return _Batch(cold, saving, 0) if relieves else "summary-due"
    if view.keeps_retrieving:
        return "agent-is-retrieving"

    allowance, best, best_gain = _allowance(step), None, 0.0
    saving = cached_saving = rent = 0
    for count, exchange in enumerate(cold, 1):
        saving += (freed := _saving(step, exchange))
        rent += freed * (view.replies - exchange.cold_since + 1)
        cached_saving += freed if exchange.start < step.cached else 0
        broken = surface.tokens(min(exchange.start, step.cached), step.cached)
        rewritten = max(0, broken - cached_saving)
        cost, each_request = payback.rewrite_cost(prices, rewritten), saving * prices.cache_read
        gain = each_request * HORIZON + (saving - cached_saving) * prices.cache_write - cost
        safe = cost - each_request <= allowance and saving >= _LEAST_TOKENS
        if gain > best_gain and safe and payback.pays(prices, rent, rewritten):
            best, best_gain = (count, saving, rewritten), gain
    return _Batch(cold[: best[0]], best[1], best[2]) if best else "not-yet-paid-back"


def _allowance(step: Step) -> float:
    """What a cut may cost now, so that a session that ends right after it has lost little.

    Nothing before a session's first request, which is how a fork keeps its parent's prefix.
    """
    if (last := step.agent.log.last("request")) is None:
        return float("-inf")
    spent, baseline = last.data["spent"], last.data["baselineSpent"]
    return float(max(0, baseline - spent) + RISK * baseline)


def _saving(step: Step, exchange: Exchange) -> int:
    if exchange.saving is None:
        guess = 0.0
        for node in digests.leaving(step.agent, step.surface, exchange):
            if node.role == "assistant":
                written = sum(len(call.arguments) for call in node.calls) + len(node.reasoning)
                guess += _ARGUMENT_SHARE * node.tokens * written / (written + len(node.text) + 1)
            elif node.is_current:
                guess += _RESULT_SHARE * node.tokens
            guess -= _ENTRY_TOKENS
        exchange.saving = int(guess)
    return exchange.saving


def _draft(step: Step, batch: _Batch) -> dict[Exchange, Draft]:
    """The batch's edits, newest first. Each exchange's real saving replaces the guess."""
    agent, surface = step.agent, step.surface
    going = {each: digests.leaving(agent, surface, each) for each in batch.exchanges}
    keys = {node.key for nodes in going.values() for node in nodes}
    # A pointer that stays gets its text back, and that is charged to the first copy it loses.
    restored: dict[str, int] = {}
    for pointer in surface.view(Exchanges).pointers:
        if pointer.key not in keys and (lost := [key for key in pointer.needs if key in keys]):
            restored[lost[0]] = restored.get(lost[0], 0) + pointer.baseline - pointer.tokens
    writer = Digests(node for node in surface if node.key not in keys)
    drafts = {}
    for exchange, nodes in going.items():
        drafts[exchange] = draft = writer.draft(nodes)
        freed = sum(node.tokens - restored.get(node.key, 0) for node in nodes)
        exchange.saving = freed - sum(agent.cost(edit.text) for edit in draft.edits)
    return drafts
