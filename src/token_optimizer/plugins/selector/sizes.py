"""The stages that go by size: Fresh for one result, Aggregate for one step's, and Native."""

from __future__ import annotations

from collections.abc import Sequence

from token_optimizer.plugins.selector import texts
from token_optimizer.plugins.selector.job import Job, Offer, Verdict, tokens
from token_optimizer.plugins.selector.texts import CURRENT, Source
from token_optimizer.reducers.escapes import unescape
from token_optimizer.reducers.marker import mark
from token_optimizer.reducers.output import Output, Reducer
from token_optimizer.reducers.pipeline import reduce
from token_optimizer.settings.profiles import Budget
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node, spill_id
from token_optimizer.values.results import Kept, Shortened, ToolResult

NATIVE = "native-tool-result"
_TRIES = 10


def fresh(
    agent: Agent, result: ToolResult, budget: Budget, reducers: Sequence[Reducer]
) -> Shortened | Kept:
    """A result above the trigger, cut by its content until it meets the target with its marker."""
    count = agent.counter.count
    if (before := count(result.text)) <= budget.trigger:
        return Kept("at-or-below-trigger")
    source = Source(result.text, spill_id(result.text), result.tool, result.is_error, CURRENT)

    def cost(body: str) -> int:
        marked = _marked(body, source)
        return before if marked is None else count(marked)

    output = Output(unescape(result.text), result.tool, result.arguments, result.is_error)
    room = budget.target - cost("")
    chars = min(len(result.text) * 3 // 4, len(result.text) * room // before)
    for _ in range(0 if result.blocks else _TRIES):
        if chars < 1 or not (reduction := reduce(output, chars, reducers)):
            break
        if (after := cost(reduction.text)) <= budget.target:
            return Shortened(reduction.text, reduction.reducer)
        chars = len(reduction.text) * room // after
    text, form = texts.whole(source, "fresh-whole-result")
    return Shortened(text, form) if cost(text) <= budget.target else Kept("no-valid-reduction")


def aggregate(job: Job) -> Verdict:
    """Stub the step's results, successes first and largest first, until they meet the target."""
    budget = job.policy.aggregate
    assert budget
    results = [node for node in job.step.surface[job.step.sent :] if node.role == "tool"]
    if not results:
        return Verdict("no-new-tool-result-candidates")
    total = sum(map(tokens, results))
    figures = {"currentTokens": total, **_limits(budget)}
    if total <= budget.trigger:
        return Verdict("at-or-below-trigger", figures)
    offers, superseded = [], 0
    for node in sorted(results, key=lambda node: (node.is_error, -node.tokens)):
        if total > budget.target and _is_open(job, node):
            source = job.source(node, CURRENT)
            if offer := _whole(job, node, source, "fresh-step-aggregate"):
                offers.append(offer)
                total, superseded = total - offer.saving, superseded + node.edited
    figures |= {"supersededResults": superseded, "shortfallTokens": max(0, total - budget.target)}
    return Verdict("" if offers else "no-valid-reduction", figures, offers)


def native_new(job: Job) -> Verdict:
    return _native(job, job.step.sent, len(job.step.surface), CURRENT)


def native_old(job: Job) -> Verdict:
    return _native(job, 0, job.step.sent, job.step.agent.id)


def _native(job: Job, start: int, end: int, session: str) -> Verdict:
    """Once a summary is due, keep only the head and tail of each result above the trigger."""
    step, budget = job.step, job.policy.native
    assert budget
    begun = any(plan.component == NATIVE for plan in step.applied)
    threshold = step.limits.threshold if step.limits else None
    if not (job.overflow or begun or step.at_threshold):
        figures = {"currentTokens": step.pressure, "triggerTokens": threshold}
        return Verdict("below-compaction-threshold", figures)
    may_cut = job.may_rewrite if start < step.sent else lambda node: _is_open(job, node)
    if not (results := list(filter(may_cut, step.surface[start:end]))):
        return Verdict("no-tool-result-candidates")
    figures = {"currentTokens": max(map(tokens, results)), **_limits(budget)}
    if not (large := [node for node in results if tokens(node) > budget.trigger]):
        return Verdict("at-or-below-trigger", figures)
    trimmed = (_trimmed(job, node, job.source(node, session), budget.target) for node in large)
    offers = list(filter(None, trimmed))
    return Verdict("" if offers else "no-valid-reduction", figures, offers)


def _trimmed(job: Job, node: Node, source: Source, target: int) -> Offer | None:
    agent = job.step.agent
    for halvings in range(_TRIES):
        head, tail = (agent.settings[key] >> halvings for key in ("headChars", "tailChars"))
        if head + tail < len(source.text):
            text = _marked(texts.head_and_tail(source, head, tail), source)
            offer = job.offer(node, source, text, "native-head-tail")
            if offer and offer.after <= target:
                return offer
    offer = _whole(job, node, source, "native-whole-result")
    return offer if offer and offer.after <= target else None


def _whole(job: Job, node: Node, source: Source, form: str) -> Offer | None:
    text, form = texts.whole(source, form)
    return job.offer(node, source, _marked(text, source), form)


def _is_open(job: Job, node: Node) -> bool:
    """Whether a new result may be rewritten. A small one, or another plugin's, may not."""
    is_small = len(node.text) < job.step.agent.settings["smallResultChars"]
    return job.may_rewrite(node) and not is_small and not (node.edited and not node.spill)


def _marked(body: str, source: Source) -> str | None:
    marked = mark(body, source.spill)
    return marked if len(marked) < len(source.text) else None


def _limits(budget: Budget) -> dict[str, int]:
    return {"triggerTokens": budget.trigger, "targetTokens": budget.target}
