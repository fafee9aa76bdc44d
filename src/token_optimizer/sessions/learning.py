"""Correcting our counts and our picture of the cache by what the provider bills."""

from __future__ import annotations

from token_optimizer.measure.bill import Forecast
from token_optimizer.values import Agent, Event, Usage, events
from token_optimizer.values.events import USAGE, Learned

NOTHING: Learned = {
    "scale": 1.0,
    "grown": [0, 0],
    "last": [],
    "uncounted": 0,
    "uncachedRequests": 0,
    "lostPrefixes": 0,
    "seconds": None,
}
_PRIOR_TOKENS = 3000
"""The model's listed token scale counts as this many tokens of evidence from usage."""
_DRIFT = 0.05
"""The history is counted again only when the scale has moved by more than this."""
_LEAST_RATIO, _MOST_RATIO = 0.2, 20
_UNCACHED_REQUESTS, _LOST_PREFIXES = 3, 2
_LEAST_EVIDENCE = 2048


def learned_by(agent: Agent) -> Learned:
    last = agent.log.last(USAGE)
    return last.data["learned"] if last and last.data["model"] == agent.model else NOTHING


def caches_nothing(agent: Agent) -> bool:
    return learned_by(agent)["uncachedRequests"] >= _UNCACHED_REQUESTS


def loses_prefixes(agent: Agent) -> bool:
    return learned_by(agent)["lostPrefixes"] >= _LOST_PREFIXES


def learn(agent: Agent, request: Event[events.Request], billed: Usage) -> Learned:
    """Update what is known about the provider, given that `request` was billed as `billed`."""
    known, forecast = learned_by(agent), Forecast(**request.data["forecast"])
    tokens, predicted = billed.context or billed.prompt, request.data["counted"] / known["scale"]
    grown, scale = known["grown"], known["scale"]
    pause = request.time - known["last"][0] if known["last"] else 0
    if known["last"] and not request.data["edited"] and not agent.counter.exact:
        # Compare growth, not totals: a total may include a fixed part that we are not shown.
        more, more_billed = predicted - known["last"][1], tokens - known["last"][2]
        if more > 0 and _LEAST_RATIO < more_billed / more < _MOST_RATIO:
            grown = [grown[0] + more, grown[1] + more_billed]
        ratio = (grown[1] + _PRIOR_TOKENS) / (grown[0] + _PRIOR_TOKENS)
        scale = round(ratio, 3) if abs(ratio / scale - 1) > _DRIFT else scale
    uncounted = tokens - round(predicted * scale)

    expected = forecast.cached - forecast.head
    is_evidence = expected >= max(_LEAST_EVIDENCE, agent.traits.min_cache_tokens)
    was_kept = billed.cache_read - forecast.head > expected / 2
    uncached = known["uncachedRequests"] + is_evidence if billed.uncached == billed.prompt else 0
    is_lost = is_evidence and forecast.cut and forecast.warm and billed.uncached < billed.prompt
    seconds = known["seconds"]
    if agent.traits.cache == "anthropic" and billed.prompt > billed.uncached + billed.cache_read:
        seconds = 3600 if billed.long_cache_write else 300
    if is_evidence and was_kept and not forecast.warm and not caches_nothing(agent) and pause:
        seconds = round(2 * pause)
    return {
        "scale": scale,
        "grown": grown,
        "last": [request.time, predicted, tokens],
        "uncounted": max(0, uncounted) if agent.counter.exact else uncounted,
        "uncachedRequests": uncached,
        "lostPrefixes": known["lostPrefixes"] + (is_lost and not was_kept),
        "seconds": seconds,
    }
