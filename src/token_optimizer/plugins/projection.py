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
    "lastRequest": {},
}


def _cost(prices: Sequence[float], tokens: int, cached: int, output: int = 0) -> float:
    _, read, write, written_out = prices
    return (cached * read + (tokens - cached) * write + output * written_out) / 1e6


def _result(data: Data) -> Data:
    if not data.get("mode"):
        return {}
    return {
        "originalChars": data["originalChars"],
        "retainedChars": data["originalChars"] - data["savedChars"],
        "savedChars": data["savedChars"],
        "savedTokens": data["savedChars"] // 4,
        "compressedResults": 1,
        "spilledResults": int(data["mode"] == "large"),
    }


def _request(data: Data) -> Data:
    """A round that only retrieves has no counterpart without us, so all of it is our cost."""
    prices, asked = data["prices"], data["retrievalTokens"]
    baseline, baseline_cached = (0, 0) if asked else (data["baseline"], data["baselineCached"])
    return {
        "requests": 1,
        "promptTokens": data["tokens"],
        "baselinePromptTokens": baseline,
        "otherTokens": asked,
        "cost": _cost(prices, data["tokens"], data["cachedTokens"], asked),
        "baselineCost": _cost(prices, baseline, baseline_cached),
        "estimated": int(not data["exact"]),
        "unpriced": int(not data["priced"]),
    }


def _summary_request(data: Data) -> Data:
    """A summary is paid for whether or not it was used."""
    if "promptTokens" not in data:
        return {}
    prompt, output = data["promptTokens"], data["outputTokens"]
    return {
        "otherTokens": prompt + output,
        "cost": _cost(data["prices"], prompt, data["cachedTokens"], output),
        "estimated": int(data["usage"] is None),
        **(_usage(data["usage"]) if data["usage"] else {}),
    }


def _cut(data: Data) -> Data:
    if data["component"] != "summary":
        return {"cuts": 1}
    return {"compactionCount": 1, "compactedTokens": data["details"]["shadowedTokenCount"]}


def _usage(data: Data) -> Data:
    return {
        "uncachedInputTokens": data["uncached"],
        "cacheReadTokens": data["cache_read"],
        "cacheWriteTokens": data["cache_write"],
        "outputTokens": data["output"],
    }


_INCREMENTS: dict[str, Callable[[Data], Data]] = {
    "tool/result": _result,
    "request": _request,
    "compaction/end": _summary_request,
    "surface/cut": _cut,
    "usage": _usage,
    "retrieval": lambda data: {"retrievals": 1},
}


def _apply(state: Figures, event: Event) -> Figures:
    data, changed = event.data, dict[str, Any]()
    added = (
        _INCREMENTS[event.kind](data) if event.kind in _INCREMENTS and not event.inherited else {}
    )
    if event.kind == "request":
        changed = {"contextTokens": data["pressure"], "contextWindow": data["window"]}
        changed["lastRequest"] = added
    elif event.kind == "request/refused":  # The provider bills nothing for it.
        added = {key: -value for key, value in state["lastRequest"].items()}
        changed = {"lastRequest": {}}
    elif event.kind == "usage":
        changed = {"contextTokens": data["uncached"] + data["cache_read"] + data["cache_write"]}
    elif event.kind == "surface/cut" and added and state["contextTokens"] is not None:
        removed = data["tokensBefore"] - data["tokensAfter"]
        changed = {"contextTokens": max(0, state["contextTokens"] - removed)}
    if not (added or changed):
        return state
    return {**state, **{key: state[key] + value for key, value in added.items()}, **changed}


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
