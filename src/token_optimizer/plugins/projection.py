"""The `tokenOptimizer` projection: a pure fold of the log into savings, context and cache figures.

It counts decisions that the log records, so text that only looks like a marker adds nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from token_optimizer.hookspecs import hookimpl
from token_optimizer.values.events import Event, Figures, Projection

Data = Mapping[str, Any]

_SHOWN = (
    *("originalChars", "retainedChars", "savedChars", "savedTokens"),
    *("compressedResults", "spilledResults", "compactionCount", "compactedTokens"),
    *("requests", "cuts", "retrievals", "promptTokens", "baselinePromptTokens"),
    *("uncachedInputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"),
)
_INITIAL: Figures = {
    **dict.fromkeys(_SHOWN, 0),
    **dict.fromkeys(("otherTokens", "cost", "baselineCost", "estimated", "unpriced"), 0),
    "contextTokens": None,
    "contextWindow": None,
    "justCut": False,
    "last": {"added": {}, "prices": [0, 0, 0, 0], "claimed": 0, "output": 0},
}
"""`last` is the latest request: what it added to the sums, the cache reads that it is assumed to
have kept across a cut, and the output that its usage reported."""


def _cost(prices: Sequence[float], tokens: int, cached: int, output: int = 0) -> float:
    _, read, write, written_out = prices
    return (cached * read + (tokens - cached) * write + output * written_out) / 1e6


def _plus(state: Figures, added: Data, **changed: Any) -> Figures:
    return {**state, **{key: state[key] + value for key, value in added.items()}, **changed}


def _result(state: Figures, data: Data) -> Figures:
    if not data.get("mode"):
        return state
    added = {
        "originalChars": data["originalChars"],
        "retainedChars": data["originalChars"] - data["savedChars"],
        "savedChars": data["savedChars"],
        "savedTokens": data["savedChars"] // 4,
        "compressedResults": 1,
        "spilledResults": int(data["mode"] == "large"),
    }
    return _plus(state, added)


def _request(state: Figures, data: Data) -> Figures:
    # Usage may have shown a system prompt or tools that we are not given. Both sides send them.
    prices, unseen = data["prices"], data["pressure"] - data["tokens"]
    cached = data["cachedTokens"] and data["cachedTokens"] + unseen
    added = {
        "requests": 1,
        "promptTokens": data["pressure"],
        "cost": _cost(prices, data["pressure"], cached),
        "estimated": int(not data["exact"]),
        "unpriced": int(not data["priced"]),
    }
    if data["retrievalTokens"]:
        # Neither this request nor the reply that asked to retrieve would exist without us.
        # If that reply's usage was recorded, both sides have been charged for it.
        billed = state["last"]["output"]
        asking = 0 if billed else data["retrievalTokens"]
        added["otherTokens"] = billed or asking
        added["cost"] += _cost(prices, 0, 0, asking)
        added["baselineCost"] = -_cost(prices, 0, 0, billed)
    else:
        baseline_cached = data["baselineCached"] and data["baselineCached"] + unseen
        added["baselinePromptTokens"] = data["baseline"] + unseen
        added["baselineCost"] = _cost(prices, data["baseline"] + unseen, baseline_cached)
    claimed = cached if state["justCut"] else 0
    last = {"added": added, "prices": prices, "claimed": claimed, "output": 0}
    context = {"contextTokens": data["pressure"], "contextWindow": data["window"]}
    return _plus(state, added, **context, last=last, justCut=False)


def _refused(state: Figures, data: Data) -> Figures:
    """The provider bills nothing for a request that it refuses."""
    undone = {key: -value for key, value in state["last"]["added"].items()}
    return _plus(state, undone, last={**state["last"], "added": {}})


def _usage(state: Figures, data: Data) -> Figures:
    """The reply is paid for with or without us. A cache that our cut lost is our cost alone.

    Providers cache up to stored boundaries, so a cut may lose more than the text after it.
    """
    last, prices = state["last"], state["last"]["prices"]
    reply = _cost(prices, 0, 0, data["output"])
    lost = max(0, last["claimed"] - data["cache_read"]) if state["cacheReadTokens"] else 0
    rewrite = _cost(prices, lost, 0) - _cost(prices, lost, lost)
    return _plus(
        state,
        {**_billed(data), "cost": reply + rewrite, "baselineCost": reply},
        contextTokens=data["uncached"] + data["cache_read"] + data["cache_write"],
        last={**last, "added": {}, "claimed": 0, "output": data["output"]},
    )


def _summary_request(state: Figures, data: Data) -> Figures:
    """A summary is paid for whether or not it was used."""
    if "promptTokens" not in data:
        return state
    prompt, output = data["promptTokens"], data["outputTokens"]
    added = {
        "otherTokens": prompt + output,
        "cost": _cost(data["prices"], prompt, data["cachedTokens"], output),
        "estimated": int(data["usage"] is None),
        **(_billed(data["usage"]) if data["usage"] else {}),
    }
    return _plus(state, added)


def _cut(state: Figures, data: Data) -> Figures:
    added = {"cuts": 1}
    if data["component"] == "summary":
        added = {"compactionCount": 1, "compactedTokens": data["details"]["shadowedTokenCount"]}
    context, removed = state["contextTokens"], data["tokensBefore"] - data["tokensAfter"]
    return _plus(state, added, contextTokens=context and max(0, context - removed), justCut=True)


def _billed(usage: Data) -> Data:
    return {
        "uncachedInputTokens": usage["uncached"],
        "cacheReadTokens": usage["cache_read"],
        "cacheWriteTokens": usage["cache_write"],
        "outputTokens": usage["output"],
    }


_STEPS: dict[str, Callable[[Figures, Data], Figures]] = {
    "tool/result": _result,
    "request": _request,
    "request/refused": _refused,
    "usage": _usage,
    "compaction/end": _summary_request,
    "surface/cut": _cut,
    "retrieval": lambda state, data: _plus(state, {"retrievals": 1}),
}


def _apply(state: Figures, event: Event) -> Figures:
    """What a fork inherited is its parent's saving."""
    step = None if event.inherited else _STEPS.get(event.kind)
    return step(state, event.data) if step else state


def _view(state: Figures) -> Figures:
    billed = state["uncachedInputTokens"] + state["cacheReadTokens"] + state["cacheWriteTokens"]
    priced = state["requests"] > 0 and not state["unpriced"]
    return {
        **{key: state[key] for key in _SHOWN},
        "netTokens": state["baselinePromptTokens"] - state["promptTokens"] - state["otherTokens"],
        "netMoney": state["baselineCost"] - state["cost"] if priced else None,
        "baselineMoney": state["baselineCost"] if priced else None,
        "costRatio": state["cost"] / state["baselineCost"] if state["baselineCost"] > 0 else None,
        "basis": "measured" if state["requests"] and not state["estimated"] else "estimated",
        "contextTokens": state["contextTokens"],
        "contextWindow": state["contextWindow"],
        "cacheHitRate": state["cacheReadTokens"] / billed if billed else None,
    }


@hookimpl
def session_projections() -> list[Projection]:
    return [Projection("tokenOptimizer", 1, _INITIAL, _apply, _view)]
