"""TailTrim: one note in place of each of the oldest finished groups of calls and their results."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from token_optimizer.plugins.selector import texts
from token_optimizer.plugins.selector.job import Job, Offer, Verdict, tokens
from token_optimizer.plugins.selector.ledger import Ledger, Results
from token_optimizer.values import Call
from token_optimizer.values.messages import Node, spill_id
from token_optimizer.values.plans import Edit

FORM = "pair-preserving-tail-trim"


def tail_trim(job: Job) -> Verdict:
    """Offer to replace the oldest groups, until together they free the minimum.

    Aggregate keeps single groups small, so it may take several.
    """
    policy, surface = job.policy, job.step.surface
    assert policy.tail_trim_trigger is not None
    figures = {"currentTokens": surface.tokens(), "triggerTokens": policy.tail_trim_trigger}
    if surface.tokens() <= policy.tail_trim_trigger:
        return Verdict("at-or-below-trigger", figures)
    if job.is_repeat:
        return Verdict("already-attempted-at-request-boundary", figures)
    results, groups = surface.view(Results), surface.view(_Groups)
    older = results.older(job)
    end = min(groups.turn_start, results.positions[older - 1] + 1 if older else 0)
    eligible = bisect_right(groups.spans, end, key=lambda span: span[1])
    ledger = groups.ledger
    size = ledger.batch(eligible, policy.min_reclaim, lambda at: _offer(job, *groups.spans[at]))
    figures |= {"reclaimTokens": ledger.saved[size], "requiredTokens": policy.min_reclaim}
    if ledger.saved[size] < policy.min_reclaim:
        return Verdict("no-safe-eligible-tool-group", figures)
    return Verdict("", figures, ledger.offers[:size])


def _offer(job: Job, start: int, end: int) -> Offer | None:
    agent, surface = job.step.agent, job.step.surface
    nodes = surface[start:end]
    calls = [call for node in nodes for call in node.calls]
    results = nodes[-len(calls) :]
    if not all(map(job.may_rewrite, results)) or any(node.is_error for node in results):
        return None
    if not (surface.can_cut(start) and surface.can_cut(end)):
        return None
    sources = [job.source(node, agent.id) for node in results]
    pairs = list(zip(calls, sources, strict=True))
    spill = spill_id(group := group_of(calls, [source.text for source in sources]))
    spills = [(spill_id(call.arguments), source.spill) for call, source in pairs]
    note = texts.group_note(texts.reference(agent.id, "tailtrim", spill), results, spills)
    before, after = sum(map(tokens, nodes)), agent.counter.count(note)
    keys = tuple(node.key for node in nodes)
    edit = Edit(keys, note, FORM, spill, note=True)
    originals = (group, *(text for c, source in pairs for text in (c.arguments, source.text)))
    return Offer(edit, before, after, originals) if after < before else None


def group_of(calls: Sequence[Call], results: Sequence[str]) -> str:
    """The text that is archived for a reply and its results."""
    lines = [_record("tool/call", c.id, c.name, "assistant", c.arguments) for c in calls]
    pairs = zip(calls, results, strict=True)
    return "\n".join([*lines, *(_record("tool/result", c.id, c.name, "tool", t) for c, t in pairs)])


def _record(kind: str, call_id: str, tool: str, role: str, content: str) -> str:
    spill = spill_id(content)
    message = {"id": call_id, "role": role, "tool": tool, "source": spill, "content": content}
    record: dict[str, Any] = {"seq": texts.number(spill), "type": kind, "message": message}
    return json.dumps(record, ensure_ascii=False)


class _Groups:
    """The view of replies that hold only calls, each followed by all its results in order.

    Those of the first turn are left out, since that is where the task was explored.
    """

    def __init__(self) -> None:
        self.ledger = Ledger()
        self.spans: list[tuple[int, int]] = []
        self.turn_start = 0
        self._start = 0
        self._waiting: list[str] = []
        self._is_bare = False
        self._previous = Node("system")

    def add(self, position: int, node: Node) -> None:
        previous, self._previous = self._previous, node
        if node.role == "assistant":
            if previous.role != "assistant":
                self._start, self._waiting, self._is_bare = position, [], True
            self._waiting += [call.id for call in node.calls]
            says_more = node.text.strip() or node.reasoning or node.signed or node.media
            is_ambiguous = len(set(self._waiting)) < len(self._waiting)
            self._is_bare = self._is_bare and not (says_more or is_ambiguous)
        elif node.role == "tool" and self._waiting[:1] == [node.call_id]:
            del self._waiting[0]
            if self._is_bare and self.turn_start and not self._waiting:
                self.spans.append((self._start, position + 1))
        else:
            self._waiting = []
            # A host may add words of its own to a result; a turn ends with a finished reply.
            if node.role == "user" and previous.role == "assistant" and not previous.calls:
                self.turn_start = position
