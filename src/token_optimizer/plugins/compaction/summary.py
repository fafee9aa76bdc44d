"""Asking the model for a summary, and judging its reply.

Each attempt is logged between a start and an end event, its *bracket*.
"""

from __future__ import annotations

import os
from dataclasses import replace

from token_optimizer import diagnostics
from token_optimizer.loader.context import Context
from token_optimizer.plugins.compaction.checkpoint import FORM, Checkpoint, bare
from token_optimizer.plugins.compaction.policy import Policy, Range
from token_optimizer.values import Usage, events
from token_optimizer.values.messages import Summary
from token_optimizer.values.plans import Plan, Step, SummaryOrder

COMPONENT = "summary"
INSTRUCTION = """\
Stop and write hand-over notes for someone who will take over this work and cannot see the \
messages above. Do not call any tool. Reply with the notes only: terse English bullets under \
these headings, in this order, with "(none)" under any that has nothing.

## Primary Request and Intent
## Key Technical Concepts
## Files and Code
## Errors and Fixes
## Pending Jobs
## Current Work
## Next Step
## Critical Context

Copy paths, commands, error messages, numbers, sha256 ids and the user's corrections exactly. Say \
what each file that was read or changed holds, and what was tried and failed, so that none of it \
is done twice. If earlier notes appear above, work in whatever of them is still true. Write about \
the task, not about these notes or the shortening of the conversation."""

_MOST_LOST = 2
"""Stop summarising once the caller has undone this many summaries in a row.

A caller that slides a window over its history would otherwise pay for one at every step.
"""
_LEAST_REPLY_TOKENS = 256
_LARGEST_SHARE = 0.75
"""A checkpoint above this share of its range would bring the threshold straight back."""


def order_for(step: Step, policy: Policy, old: Range) -> SummaryOrder | None:
    """The summary request, unless nobody can answer it or it would overflow the window itself."""
    agent, max_tokens = step.agent, policy["maxTokens"]
    if step.summarize is None or not old.nodes or _summaries_lost(step) >= _MOST_LOST:
        return None
    if agent.context_window:
        free = agent.context_window - _prompt_tokens(step, old.end)
        if free < min(max_tokens, _LEAST_REPLY_TOKENS):
            return None
        max_tokens = min(max_tokens, free)
    provider = policy["summarizationProvider"] or agent.provider
    model = policy["summarizationModel"] or agent.model
    return SummaryOrder(old.end, INSTRUCTION, provider, model, max_tokens)


def summarise(
    context: Context, step: Step, order: SummaryOrder, old: Range, checkpoint: Checkpoint
) -> Plan | None:
    """The plan that puts a summary in place of `old`, or None after recording why there is none.

    The bracket is no lock: a start that a crash left open blocks nothing.
    """
    assert step.summarize
    agent = step.agent
    bracket = events.SummaryEnd(compactionId=os.urandom(8).hex(), pressure=step.pressure)
    context.archive_all(agent, checkpoint.originals)
    agent.log.record(events.SUMMARY_START, bracket)
    try:
        reply = step.summarize(order)
    except Exception as error:
        context.fail(agent, "summary", error)
        agent.log.record(events.SUMMARY_END, bracket | {"error": diagnostics.describe(error)})
        return None
    edit, usage = checkpoint.edit(reply.text), reply.usage or _counted(step, order, reply)
    cost = replace(agent, provider=order.provider, model=order.model).prices.cost(usage)
    end = bracket | {"usage": dict(vars(usage)), "measured": bool(reply.usage), "cost": cost}
    if not reply.committed:
        problem = None
        if not bare(reply.text):
            problem = "the summary is empty"
        elif reply.cut_off or usage.output >= order.max_tokens:
            problem = "the summary was cut off by maxTokens"
        elif agent.cost(edit.text) > _LARGEST_SHARE * old.tokens:
            problem = "the summary is barely smaller than what it would replace"
        if problem:
            context.warn_once("a summary was turned down", cause=problem)
            agent.log.record(events.SUMMARY_END, end | {"error": problem})
            return None
    details = {
        "compactionId": bracket["compactionId"],
        "shadowedTokenCount": old.tokens,
        "provider": order.provider,
        "model": order.model,
        "maxTokens": order.max_tokens,
    }
    tip = step.surface[step.surface.seen - 1].key
    agent.log.record(events.SUMMARY, {**details, "tip": tip, "lost": _summaries_lost(step)})
    return Plan(COMPONENT, (edit,), details, closing=end)


def _summaries_lost(step: Step) -> int:
    """How many summaries in a row the caller has undone by editing or trimming their range."""
    last = step.agent.log.last(events.SUMMARY)
    if last is None or step.surface.position(last.data["tip"]) is None:
        return 0
    standing = any(node.form == FORM for node in step.surface)
    return 0 if standing else int(last.data["lost"]) + 1


def _prompt_tokens(step: Step, end: int) -> int:
    return step.overhead + step.surface.tokens(0, end) + step.agent.cost(INSTRUCTION)


def _counted(step: Step, order: SummaryOrder, reply: Summary) -> Usage:
    """The summary request by our count, where the provider has reported none."""
    agent, kept = step.agent, step.cached_after(order.end)
    same_model = (order.provider, order.model) == (agent.provider, agent.model)
    cached = step.overhead + step.surface.tokens(0, kept) if same_model and kept else 0
    written = _prompt_tokens(step, order.end) - cached
    return Usage(cache_read=cached, cache_write=written, output=agent.count(reply.text))
