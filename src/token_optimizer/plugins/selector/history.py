"""History: placeholders for the oldest results, in one batch that is worth a broken cache."""

from __future__ import annotations

from typing import Any

from token_optimizer.measure.bill import has_paid_back
from token_optimizer.plugins.selector import texts
from token_optimizer.plugins.selector.job import Job, Offer, Verdict
from token_optimizer.plugins.selector.ledger import Ledger, Results
from token_optimizer.values import Usage, events
from token_optimizer.values.messages import Node

_FAVOURABLE = "cost-interval-clearly-favourable"


def history(job: Job) -> Verdict:
    policy, surface = job.policy, job.step.surface
    results = surface.view(Results)
    older = results.older(job)
    figures: dict[str, Any] = {
        "historyMode": policy.history_mode,
        "currentTokens": results.tokens,
        "triggerTokens": policy.history_trigger,
        "keepRecentToolCalls": policy.keep_calls,
        "keepRecentTokens": policy.keep_tokens,
        "completedToolCalls": len(results.positions),
        "protectedToolResults": len(results.positions) - older,
    }
    if policy.history_mode == "capacity-pressure" and not job.at_threshold:
        gate = {"currentTokens": job.pressure, "triggerTokens": policy.capacity}
        return Verdict("below-micro-deadline", figures | gate)
    last_chance = policy.deadline is not None and job.pressure >= policy.deadline
    if results.tokens <= policy.history_trigger and not last_chance:
        return Verdict("below-profile-trigger", figures)

    wanted = max(policy.min_reclaim, results.tokens - policy.history_trigger)
    if policy.deadline is not None:
        wanted = max(wanted, job.pressure - max(0, policy.deadline - policy.min_reclaim))
    required = policy.min_reclaim if policy.deadline is None else wanted
    old = surface.view(_Old)
    size = old.ledger.batch(older, wanted, lambda at: old.examine(job, results.positions[at]))
    figures |= {"reclaimTokens": old.ledger.saved[size], "requiredTokens": required}
    if not old.candidates:
        is_protected = any(_is_candidate(job, surface[at]) for at in results.positions[older:])
        return Verdict("protected-working-set" if is_protected else "no-safe-candidates", figures)
    if old.ledger.saved[size] < required:
        reason = "cannot-reach-deadline-target" if last_chance else "insufficient-reclaim"
        return Verdict(reason, figures)
    if policy.history_mode == "adaptive":
        figures["cause"] = "capacity-override" if job.at_threshold else _cost_test(job, old, size)
        if figures["cause"] not in ("capacity-override", _FAVOURABLE):
            return Verdict("adaptive-cost-rejected", figures)
    return Verdict("", figures, old.ledger.offers[:size])


def _cost_test(job: Job, old: _Old, size: int) -> str:
    """Whether the batch has paid for itself, going by what the provider last billed."""
    step, agent = job.step, job.step.agent
    usage, request = agent.log.last(events.USAGE), agent.log.last(events.REQUEST)
    if usage is None or request is None or usage.seq < request.seq:
        return "usage-unavailable"
    if not agent.model == usage.data["model"] == request.data["model"]:
        return "route-changed"
    if not agent.prices.known:
        return "price-unavailable"
    billed = Usage(**usage.data["usage"])
    in_cache = billed.prompt - billed.uncached
    if not in_cache and agent.prices.cache_read < agent.prices.cache_write:
        return "cache-split-unavailable"  # A cold cache and a silent provider look the same.
    first = min(step.cached, step.surface.position(old.ledger.offers[0].edit.keys[0]) or 0)
    surviving = max(0, step.surface.tokens(first, step.cached) - old.ledger.saved[size])
    favourable = has_paid_back(agent.prices, old.rereads(size), min(surviving, in_cache))
    return _FAVOURABLE if favourable else "cache-risk-not-clearly-paid-back"


def _is_candidate(job: Job, node: Node) -> bool:
    return job.may_rewrite(node) and not node.text.startswith(texts.CLEARED)


class _Old:
    """The view that holds the offers for old results, and how often each was sent."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self.candidates = 0
        self._replies = [0]
        self._in_reply = False
        self._before_arrival = [0]

    def add(self, position: int, node: Node) -> None:
        was_in_reply, self._in_reply = self._in_reply, node.role == "assistant"
        self._replies.append(self._replies[-1] + (self._in_reply and not was_in_reply))

    def examine(self, job: Job, position: int) -> Offer | None:
        node = job.step.surface[position]
        if not _is_candidate(job, node):
            return None
        self.candidates += 1
        source = job.source(node, job.step.agent.id)
        if node.blocks:
            text, form = texts.whole(source, "historical-rich-whole-result")
        else:
            text, form = texts.placeholder(source), "historical-tool-result-aging"
        if offer := job.offer(node, source, texts.named(text, source), form):
            unpaid = offer.saving * self._replies[position]
            self._before_arrival.append(self._before_arrival[-1] + unpaid)
        return offer

    def rereads(self, size: int) -> int:
        """The tokens that the first `size` offers save, times the requests that carried them."""
        return self.ledger.saved[size] * self._replies[-1] - self._before_arrival[size]
