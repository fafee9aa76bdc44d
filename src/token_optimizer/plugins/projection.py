"""The `tokenOptimizer` projection: a pure fold of the log into savings, context and cache figures.

It counts decisions that the log records, so text that only looks like a marker adds nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from token_optimizer.hookspecs import hookimpl
from token_optimizer.measure.bill import Forecast
from token_optimizer.measure.spending import split
from token_optimizer.values import Usage, events
from token_optimizer.values.log import Event, Figures, Projection

Data = Mapping[str, Any]

_SHOWN = (
    *("originalChars", "retainedChars", "savedChars", "savedTokens"),
    *("compressedResults", "spilledResults", "compactionCount", "compactedTokens"),
    *("requests", "cuts", "retrievals", "promptTokens", "baselinePromptTokens"),
    *("uncachedInputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"),
)
_PROXY = ("replies", "unpricedReplies", "billedMoney", "resentRequests")
_INITIAL: Figures = {
    **dict.fromkeys(_SHOWN, 0),
    **dict.fromkeys(("otherTokens", "cost", "baselineCost", "estimated", "unpriced"), 0),
    **dict.fromkeys(_PROXY, 0),
    "contextTokens": None,
    "contextWindow": None,
    "summaryMoney": 0,
    "requestsWithUsage": 0,
    "tokensByModel": {},
    "last": {},
    "unanswered": None,
}
"""`last` is what the latest request added to the sums. `unanswered` is that request until its
usage comes, with the size of the prompt before it."""


def _plus(state: Figures, added: Data, **changed: Any) -> Figures:
    return {**state, **{key: state[key] + value for key, value in added.items()}, **changed}


def _by_model(state: Figures, billed: Usage | None = None) -> Figures:
    """`tokensByModel` with the unanswered request, as it was `billed` or else as forecast."""
    sums: Figures = state["tokensByModel"]
    if (request := state["unanswered"]) is None:
        return sums
    forecast, model = Forecast(**request["forecast"]), request["model"] or ""
    usage = billed if billed and billed.prompt else forecast.usage(billed.output if billed else 0)
    tokens, known = split(usage, forecast.head, request["before"]), sums.get(model, {})
    return {**sums, model: {key: known.get(key, 0) + count for key, count in tokens.items()}}


def _result(state: Figures, data: events.Result) -> Figures:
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


def _request(state: Figures, data: events.Request) -> Figures:
    """Add a request.

    One that follows a retrieval would not exist without us, and neither would the retrieval call,
    so both are left out of the baseline.
    """
    forecast, retrieving = data["forecast"], data["retrievalTokens"]
    added = {
        "requests": 1,
        "promptTokens": forecast["tokens"],
        "baselinePromptTokens": 0 if retrieving else forecast["baseline"],
        "otherTokens": retrieving,
        "cost": data["cost"],
        "baselineCost": data["baselineCost"],
        "estimated": int(not data["exact"]),
        "unpriced": int(not data["priced"]),
    }
    context = {"contextTokens": forecast["tokens"], "contextWindow": data["window"]}
    request = {"forecast": forecast, "model": data["model"], "before": state["contextTokens"] or 0}
    return _plus(
        state, added, **context, last=added, tokensByModel=_by_model(state), unanswered=request
    )


def _refused(state: Figures, data: events.Money) -> Figures:
    """Take the last request back, as the provider bills nothing for one that it refuses."""
    taken_back = {key: -value for key, value in state["last"].items()}
    return _plus(state, taken_back, last={}, unanswered=None)


def _usage(state: Figures, data: events.Billed) -> Figures:
    """Add a reply's usage. The tokens that our count missed are added to the baseline too."""
    usage, correction = Usage(**data["usage"]), data["correction"]
    added = {
        **_billed(usage),
        "cost": data["cost"],
        "baselineCost": data["baselineCost"],
        "promptTokens": correction,
        "baselinePromptTokens": 0 if state["last"].get("otherTokens") else correction,
        "requestsWithUsage": int(state["unanswered"] is not None),
    }
    answered = {"last": {}, "tokensByModel": _by_model(state, usage), "unanswered": None}
    return _plus(state, added, contextTokens=usage.context or usage.prompt, **answered)


def _summary_request(state: Figures, data: events.SummaryEnd) -> Figures:
    """Add a summary's cost, which is paid whether or not the summary was used."""
    if "usage" not in data:
        return state
    usage = Usage(**data["usage"])
    cost = data["cost"]
    added = {"otherTokens": usage.prompt + usage.output, "cost": cost, "summaryMoney": cost}
    return _plus(state, added | (_billed(usage) if data["measured"] else {"estimated": 1}))


def _cut(state: Figures, data: events.Cut) -> Figures:
    added = {"cuts": 1}
    if data["component"] == "summary":
        added = {"compactionCount": 1, "compactedTokens": data["details"]["shadowedTokenCount"]}
    context, removed = state["contextTokens"], data["tokensBefore"] - data["tokensAfter"]
    return _plus(state, added, contextTokens=context and max(0, context - removed))


def _relayed(state: Figures, data: events.Relayed) -> Figures:
    cost = data["cost"]
    return _plus(state, {"replies": 1, "unpricedReplies": cost is None, "billedMoney": cost or 0})


def _billed(usage: Usage) -> dict[str, int]:
    return {
        "uncachedInputTokens": usage.uncached,
        "cacheReadTokens": usage.cache_read,
        "cacheWriteTokens": usage.cache_write + usage.long_cache_write,
        "outputTokens": usage.output,
    }


_STEPS: dict[str, Callable[[Figures, Any], Figures]] = {
    events.RESULT: _result,
    events.REQUEST: _request,
    events.REFUSED: _refused,
    events.USAGE: _usage,
    events.SUMMARY_END: _summary_request,
    events.CUT: _cut,
    events.RELAYED: _relayed,
    events.RESENT: lambda state, data: _plus(state, {"resentRequests": 1}),
    events.RETRIEVAL: lambda state, data: _plus(state, {"retrievals": 1}),
}


def _apply(state: Figures, event: Event[Any]) -> Figures:
    """Fold in one event. Those that a fork inherited count as its parent's saving only."""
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
        "summaryMoney": state["summaryMoney"] if priced else None,
        "requestsWithUsage": state["requestsWithUsage"],
        "tokensByModel": _by_model(state),
        "costRatio": state["cost"] / state["baselineCost"] if state["baselineCost"] > 0 else None,
        "basis": "measured" if state["requests"] and not state["estimated"] else "estimated",
        "contextTokens": state["contextTokens"],
        "contextWindow": state["contextWindow"],
        "cacheHitRate": state["cacheReadTokens"] / billed if billed else None,
        **(
            {"proxy": proxy} if any((proxy := {key: state[key] for key in _PROXY}).values()) else {}
        ),
    }


@hookimpl
def session_projections() -> list[Projection]:
    return [Projection("tokenOptimizer", 4, _INITIAL, _apply, _view)]
