"""A session's events, read into what its page shows: requests, tools and changed texts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from token_optimizer.dashboard.charts import Point
from token_optimizer.values.events import CUT, RESULT
from token_optimizer.values.log import Event

Data = Mapping[str, Any]


@dataclass(frozen=True)
class Change:
    """Text of ours that the model saw in place of something else."""

    id: str
    request: int
    """The number of the first request that carried it."""
    what: str
    how: str
    text: str
    spill: str
    """The archived text that it stands for. Empty if only `text` names the originals."""
    chars_before: int | None


@dataclass
class _Result:
    tool: str
    chars: int
    tokens: int
    """Of the form that requests carry now."""
    sent: bool = False


class Timeline:
    def __init__(self, events: Iterable[Event[Any]]) -> None:
        self.points: list[Point] = []
        self.changes: list[Change] = []
        self.tools: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By tool: `results`, and their tokens as `returned`, first `shown` and `sent` in all."""
        self.outgrown = False
        """Whether the history, left alone, would have passed the window."""
        self._results: dict[str, _Result] = {}
        self._unsent: list[_Result] = []
        self._carried: Counter[str] = Counter()
        self._marks: dict[str, bool] = {}
        readers = {RESULT: self._result, CUT: self._cut, "request": self._request}
        refusable = False
        for event in events:
            if event.kind in readers:
                readers[event.kind](event)
                refusable = event.kind == "request"
            elif event.kind == "retrieval":
                self._marks["retrieval"] = True
            elif event.kind == "request/refused" and refusable:
                self._take_back()
                refusable = False

    def _result(self, event: Event[Any]) -> None:
        data = event.data
        result = _Result(data["tool"] or "unknown", data["originalChars"], data["tokensAfter"])
        self._results[data["key"]], result.sent = result, event.inherited
        self._carried[result.tool] += result.tokens
        if not event.inherited:  # A fork only sends its parent's results again.
            self._unsent.append(result)
            self.tools[result.tool].update(results=1, returned=data["tokensBefore"])
        if "edit" in data:
            self._note(str(event.seq), data["edit"])

    def _cut(self, event: Event[Any]) -> None:
        """The log has a cut's tokens in total, so they are shared out by its texts' lengths."""
        data = event.data
        chars = max(1, sum(map(self._chars_after, data["edits"])))
        for number, edit in enumerate(data["edits"]):
            self._note(f"{event.seq}.{number}", edit)
            results = self._results_of(edit)
            left = 0 if edit["note"] else data["tokensAfter"] * self._chars_after(edit) // chars
            for result in results:
                self._carried[result.tool] += left - result.tokens
                result.tokens = left
            if not event.inherited and (edit["note"] or any(each.sent for each in results)):
                self._marks["summary" if data["component"] == "summary" else "cut"] = True

    def _request(self, event: Event[Any]) -> None:
        data = event.data
        tokens, baseline = data["forecast"]["tokens"], data["forecast"]["baseline"]
        self.points.append(Point(tokens, baseline, data["threshold"], **self._marks))
        self.outgrown = self.outgrown or data["history"] > baseline
        for result in self._unsent:
            result.sent = True
            self.tools[result.tool]["shown"] += result.tokens
        self._marks, self._unsent = {}, []
        for tool, tokens in self._carried.items():
            self.tools[tool]["sent"] += tokens

    def _take_back(self) -> None:
        """A refused request is not billed. What led up to it belongs to the next one."""
        last = self.points.pop()
        self._marks |= {kind: True for kind in ("cut", "summary") if getattr(last, kind)}
        for tool, tokens in self._carried.items():
            self.tools[tool]["sent"] -= tokens

    def _note(self, id: str, edit: Data) -> None:
        if edit["text"] is None:  # It put the original back.
            return
        results, request = self._results_of(edit), len(self.points) + 1
        change = Change(id, request, "", edit["form"], edit["text"], edit["spill"], None)
        if edit["note"] or not results:
            self.changes.append(replace(change, what=f"{len(edit['keys']):,} messages"))
        else:
            self.changes.append(
                replace(change, what=results[0].tool, chars_before=results[0].chars)
            )

    def _results_of(self, edit: Data) -> list[_Result]:
        return [self._results[key] for key in edit["keys"] if key in self._results]

    def _chars_after(self, edit: Data) -> int:
        restored = sum(result.chars for result in self._results_of(edit))
        return restored if edit["text"] is None else len(edit["text"])
