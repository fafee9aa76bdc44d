"""A session's events, read into what its page shows: requests, tools and changed texts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from token_optimizer.dashboard.charts import Point
from token_optimizer.dashboard.misses import miss_of
from token_optimizer.dashboard.notes import calls_in
from token_optimizer.measure.report import counted
from token_optimizer.values import Event, Usage, events


@dataclass(frozen=True)
class Change:
    """Text of ours that the model saw in place of something else."""

    id: str
    request: int
    """The number of the first request that carried it."""
    how: str
    text: str
    tool: str
    """The tool's name or, for a summary or a note, how many messages it stands for."""
    subject: str
    """The call's command or file. Empty if the log does not have it."""
    originals: Mapping[str, str]
    """The ids of the archived texts that it stands for, by what each is."""
    chars_before: int | None


@dataclass
class _Result:
    tool: str
    subject: str
    chars: int
    tokens: int
    """The tokens of the result as requests now carry it."""
    sent: bool = False


class Timeline:
    def __init__(self, logged: Iterable[Event[Any]]) -> None:
        self.points: list[Point] = []
        self.changes: list[Change] = []
        self.tools: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By tool: `results`, and their tokens as `returned`, first `shown` and `sent` in all."""
        self.outgrown = False
        """Whether the history, left alone, would have passed the window."""
        self._results: dict[str, _Result] = {}
        self._unsent: list[_Result] = []
        self._carried: Counter[str] = Counter()
        self._marks: dict[str, Any] = {}
        self._requests: list[Event[events.Request]] = []
        self._removed = self._sent_before = 0
        self._is_unanswered = False
        readers: Mapping[str, Any] = {
            events.RESULT: self._result,
            events.CUT: self._cut,
            events.REQUEST: self._request,
            events.USAGE: self._usage,
            events.REFUSED: self._refused,
            events.RETRIEVAL: lambda event: self._marks.update(retrieval=True),
        }
        for event in logged:
            if event.kind in readers:
                readers[event.kind](event)

    def _result(self, event: Event[events.Result]) -> None:
        data = event.data
        name = data["tool"] or "unknown", data.get("subject", "")
        result = _Result(*name, data["originalChars"], data["tokensAfter"], event.inherited)
        self._results[data["key"]] = result
        self._carried[result.tool] += result.tokens
        if not event.inherited:  # A fork only sends its parent's results again.
            self._unsent.append(result)
            self.tools[result.tool].update(results=1, returned=data["tokensBefore"])
        if "edit" in data:
            self._list(str(event.seq), data["edit"])

    def _cut(self, event: Event[events.Cut]) -> None:
        """Read a cut. The log has only its total tokens, so they are shared out by text length."""
        data = event.data
        chars = max(1, sum(map(self._chars_after, data["edits"])))
        for number, edit in enumerate(data["edits"]):
            self._list(f"{event.seq}.{number}", edit)
            results = self._results_of(edit)
            left = 0 if edit["note"] else data["tokensAfter"] * self._chars_after(edit) // chars
            for result in results:
                self._carried[result.tool] += left - result.tokens
                result.tokens = left
            if not event.inherited and (edit["note"] or any(each.sent for each in results)):
                self._marks["summary" if data["component"] == "summary" else "cut"] = True
        self._removed += data["tokensBefore"] - data["tokensAfter"]

    def _request(self, event: Event[events.Request]) -> None:
        data = event.data
        tokens, baseline = data["forecast"]["tokens"], data["forecast"]["baseline"]
        self._sent_before = self.points[-1].tokens - self._removed if self.points else 0
        self.points.append(Point(tokens, baseline, data["threshold"], **self._marks))
        self._requests.append(event)
        self.outgrown = self.outgrown or data["history"] > baseline
        for result in self._unsent:
            result.sent = True
            self.tools[result.tool]["shown"] += result.tokens
        self._marks, self._unsent, self._removed, self._is_unanswered = {}, [], 0, True
        for tool, tokens in self._carried.items():
            self.tools[tool]["sent"] += tokens

    def _usage(self, event: Event[events.Billed]) -> None:
        """Correct the last request, and its baseline, by the tokens that our count missed."""
        if not self._is_unanswered:
            return
        point, correction, miss = self.points[-1], event.data["correction"], None
        if len(self._requests) > 1:
            billed, (previous, request) = Usage(**event.data["usage"]), self._requests[-2:]
            miss = miss_of(request, billed, previous, self._sent_before)
        tokens, baseline = point.tokens + correction, max(0, point.baseline + correction)
        self.points[-1] = replace(point, tokens=tokens, baseline=baseline, miss=miss)
        self._is_unanswered = False

    def _refused(self, event: Event[events.Money]) -> None:
        """A refused request is not billed. What led up to it belongs to the next one."""
        if not self._is_unanswered:
            return
        last, self._is_unanswered = self.points.pop(), False
        self._requests.pop()
        self._marks |= {kind: True for kind in ("cut", "summary") if getattr(last, kind)}
        for tool, tokens in self._carried.items():
            self.tools[tool]["sent"] -= tokens

    def _list(self, id: str, edit: events.StoredEdit) -> None:
        """Add an edit to `changes`. A note of archived calls gives one change for each call."""
        if (text := edit["text"]) is None:  # It put the original back.
            return
        results, messages = self._results_of(edit), counted(len(edit["keys"]), "message")
        originals = {"original": edit["spill"]} if edit["spill"] else {}
        change = Change(id, len(self.points) + 1, edit["form"], text, messages, "", originals, None)
        if results and not edit["note"]:
            tool, subject, chars = results[0].tool, results[0].subject, results[0].chars
            self.changes.append(replace(change, tool=tool, subject=subject, chars_before=chars))
        elif originals or not (calls := calls_in(text)):
            self.changes.append(change)
        else:
            self.changes += (
                replace(
                    change,
                    id=f"{id}.{number}",
                    chars_before=results[number].chars if len(results) == len(calls) else None,
                    **call._asdict(),
                )
                for number, call in enumerate(calls)
            )

    def _results_of(self, edit: events.StoredEdit) -> list[_Result]:
        return [self._results[key] for key in edit["keys"] if key in self._results]

    def _chars_after(self, edit: events.StoredEdit) -> int:
        restored = sum(result.chars for result in self._results_of(edit))
        return restored if edit["text"] is None else len(edit["text"])
