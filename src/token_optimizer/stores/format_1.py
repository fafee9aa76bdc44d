"""A session's events as format 1 stored them, brought to the present format.

Format 1 stored token counts and bare prices, and left the sums of money to be worked out. They are
worked out here as that release did, so a session's figures stay what they were.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Data = dict[str, Any]


def upgraded(events: Iterable[tuple[str, Data]]) -> Iterator[Data]:
    session = _Session()
    steps = {
        "tool/result": _result,
        "surface/cut": session.cut,
        "request": session.request,
        "request/refused": session.refused,
        "usage": session.usage,
        "compaction/end": _summary_end,
    }
    for kind, data in events:
        yield steps[kind](data) if kind in steps else data


class _Session:
    def __init__(self) -> None:
        self._bills = [0.0, 0.0]
        self._prices: Sequence[float] = [0, 0, 0, 0]
        self._unbilled = [0.0, 0.0]
        self._just_cut = self._has_read_cache = False
        self._claimed = self._output = 0

    def cut(self, data: Data) -> Data:
        self._just_cut = True
        added = {"invalidates": True, "reasoningThrough": None, "nextCut": None}
        return data | added | {"baselineCached": 0, "edits": list(map(_edit, data["edits"]))}

    def request(self, data: Data) -> Data:
        prices, unseen = data["prices"], data["pressure"] - data["tokens"]
        cached = data["cachedTokens"] and data["cachedTokens"] + unseen
        baseline_cached = data["baselineCached"] and data["baselineCached"] + unseen
        cost, retrieving = _cost(prices, data["pressure"], cached), data["retrievalTokens"]
        baseline_cost = _cost(prices, data["baseline"] + unseen, baseline_cached)
        if retrieving:
            cost += _cost(prices, 0, 0, 0 if self._output else retrieving)
            baseline_cost = -_cost(prices, 0, 0, self._output)
            retrieving = self._output or retrieving
        forecast = {
            "tokens": data["pressure"],
            "cached": cached,
            "baseline": data["baseline"] + unseen,
            "baseline_cached": baseline_cached,
            "head": unseen,
            "warm": True,
        }
        self._prices, self._claimed, self._output = prices, cached * self._just_cut, 0
        self._just_cut, self._unbilled = False, [cost, baseline_cost]
        return {
            **{
                key: data[key] for key in ("tip", "model", "window", "threshold", "exact", "priced")
            },
            **dict.fromkeys(("hasTools", "hasSteps", "marksEnd", "edited"), False),
            "forecast": forecast,
            "counted": data["tokens"],
            "history": data["history"] + unseen,
            "cache": {"head": "", "seconds": None, "entries": [], "held": []},
            "retrievalTokens": retrieving,
            **self._adding(cost, baseline_cost),
        }

    def refused(self, data: Data) -> Data:
        (cost, baseline_cost), self._unbilled = self._unbilled, [0, 0]
        return self._adding(-cost, -baseline_cost)

    def usage(self, data: Data) -> Data:
        reply = _cost(self._prices, 0, 0, data["output"])
        lost = max(0, self._claimed - data["cache_read"]) * self._has_read_cache
        rewrite = _cost(self._prices, lost, 0) - _cost(self._prices, lost, lost)
        self._claimed, self._output, self._unbilled = 0, data["output"], [0, 0]
        self._has_read_cache |= data["cache_read"] > 0
        learned = {"scale": 1.0, "grown": [0, 0], "last": [], "uncounted": data["uncounted"]}
        learned |= {"uncachedRequests": 0, "lostPrefixes": 0, "seconds": None}
        return {
            "usage": {
                key: data[key] for key in ("uncached", "cache_read", "cache_write", "output")
            },
            "model": data["model"],
            "correction": 0,
            "learned": learned,
            **self._adding(reply + rewrite, reply),
        }

    def _adding(self, cost: float, baseline_cost: float) -> Data:
        self._bills = spent, baseline = [self._bills[0] + cost, self._bills[1] + baseline_cost]
        return {
            "cost": cost,
            "baselineCost": baseline_cost,
            "spent": spent,
            "baselineSpent": baseline,
        }


def _result(data: Data) -> Data:
    return data | {"edit": _edit(data["edit"])} if "edit" in data else data


def _edit(edit: Data) -> Data:
    return {"keeps_media": False, "spoken": [], **edit}


def _summary_end(data: Data) -> Data:
    kept: Data = {key: data[key] for key in ("compactionId", "pressure", "error") if key in data}
    if "promptTokens" not in data:
        return kept
    prompt, cached, output = data["promptTokens"], data["cachedTokens"], data["outputTokens"]
    counted = {"cache_read": cached, "cache_write": prompt - cached, "output": output}
    cost = _cost(data["prices"], prompt, cached, output)
    return kept | {"usage": data["usage"] or counted, "measured": bool(data["usage"]), "cost": cost}


def _cost(prices: Sequence[float], tokens: int, cached: int, output: int = 0) -> float:
    _, read, write, written_out = prices
    return (cached * read + (tokens - cached) * write + output * written_out) / 1e6
