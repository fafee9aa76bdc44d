"""The figures that go into the log with each decision and each request."""

from __future__ import annotations

import time
from collections.abc import Sequence
from math import inf
from typing import Any

from token_optimizer.host.decisions import CUT, Rewrite
from token_optimizer.host.history import rewritten
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node, Usage
from token_optimizer.values.plans import Plan, Step
from token_optimizer.values.results import Decision
from token_optimizer.values.surface import Surface

Data = dict[str, Any]


def result(agent: Agent, node: Node, tool: str, decision: Decision, edit: Rewrite | None) -> Data:
    data = {
        "key": node.key,
        "tool": tool,
        "reason": decision.reason,
        "originalChars": len(node.text),
        "tokensBefore": node.tokens,
        "tokensAfter": node.tokens,
        "exact": agent.counter.exact,
    }
    if edit is None or edit.text is None:
        return data
    after = rewritten(node, edit, edit.text, agent).tokens
    saved = {"mode": decision.mode, "savedChars": len(node.text) - len(edit.text)}
    return data | saved | {"tokensAfter": after, "edit": edit.stored()}


def cut(step: Step, plan: Plan, sources: Sequence[Sequence[Node]], anchor: Node) -> Data:
    agent, version = step.agent, _cuts_made(step.agent) + 1
    edits = [Rewrite.of(*pair, version) for pair in zip(plan.edits, sources, strict=True)]
    first = min(step.surface.position(nodes[0].key) or 0 for nodes in sources)
    return {
        "version": version,
        "anchor": anchor.key,
        "component": plan.component,
        "details": dict(plan.details),
        "edits": [edit.stored() for edit in edits],
        "tokensBefore": sum(node.tokens for nodes in sources for node in nodes),
        "tokensAfter": sum(
            rewritten(Node("user") if edit.note else nodes[0], edit, planned.text, agent).tokens
            for edit, planned, nodes in zip(edits, plan.edits, sources, strict=True)
        ),
        "exact": agent.counter.exact,
        "cached": min(first, step.cached),
    }


def request(step: Step, fixed: int, own_tools: int) -> Data:
    """A request beside the one that would have gone out with no optimizer.

    `fixed` counts the system prompt and the tools, of which `own_tools` are ours.
    """
    agent, surface, limits = step.agent, step.surface, step.limits
    tokens, history = fixed + surface.tokens(), fixed - own_tools + surface.baseline
    # No model would have received more than its window holds. Past that, the baseline is a full
    # window that makes room for new text at no cost.
    baseline = min(history, max(tokens, agent.context_window or history))
    previous = agent.log.last("request")
    warm = previous.data if previous and not _expired(agent) else {"tokens": 0, "history": 0}
    round_trip = surface[max(0, surface.seen - 1) :]
    only_retrieves = bool(round_trip) and not any(node.baseline for node in round_trip)
    prices, asked = agent.prices, round_trip[0].tokens if only_retrieves else 0
    cached = min(warm["tokens"], fixed + surface.tokens(0, step.cached))
    baseline_cached = max(0, baseline - max(0, history - warm["history"]))
    spent = previous.data if previous else {"spent": 0, "baselineSpent": 0}
    baseline_cost = 0 if asked else prices.cost(baseline, baseline_cached)
    return {
        "tip": surface[-1].key if surface else "",
        "model": agent.model,
        "tokens": tokens,
        "cachedTokens": cached,
        "baseline": baseline,
        "baselineCached": baseline_cached,
        "history": history,
        "retrievalTokens": asked,
        "spent": spent["spent"] + prices.cost(tokens, cached, asked),
        "baselineSpent": spent["baselineSpent"] + baseline_cost,
        "pressure": step.pressure,
        "window": agent.context_window,
        "threshold": limits and limits.threshold,
        "exact": agent.counter.exact,
        "prices": prices.rates,
        "priced": prices.known,
    }


def usage(agent: Agent, billed: Usage) -> Data:
    """What the provider billed, and how many of those tokens our own count had missed."""
    last = agent.log.last("request")
    missed = max(0, billed.prompt - last.data["tokens"]) if last else 0
    if last and billed.prompt > max(agent.context_window or inf, 2 * last.data["tokens"]):
        missed = uncounted(agent)  # No one request was this large: it is the sum of several.
    return {**vars(billed), "model": agent.model, "uncounted": missed}


def uncounted(agent: Agent) -> int:
    last = agent.log.last("usage")
    return int(last.data["uncounted"]) if last and last.data["model"] == agent.model else 0


def sent_and_cached(agent: Agent, surface: Surface) -> tuple[int, int]:
    """How many leading nodes have been sent, and how many of those should still be cached."""
    last, last_cut = agent.log.last("request"), agent.log.last(CUT)
    tip = surface.position(last.data["tip"]) if last else None
    cached = sent = max(surface.seen, 0 if tip is None else tip + 1)
    if last_cut and not last_cut.inherited and last_cut.seq > (last.seq if last else 0):
        cached = min(cached, last_cut.data["cached"])
    return sent, 0 if _expired(agent) else cached


def _expired(agent: Agent) -> bool:
    """Whether the cache has surely lapsed since the last request."""
    last, lifetime = agent.log.last("request"), agent.prices.cache_seconds
    return bool(last and lifetime and time.time() - last.time > lifetime)


def _cuts_made(agent: Agent) -> int:
    last = agent.log.last(CUT)
    return int(last.data["version"]) if last else 0
