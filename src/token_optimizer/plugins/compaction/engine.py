"""When to compact, and which way.

*Pressure* is the prompt's tokens, and *room* is the window less the output reserved. A *range* is
the old part of the history. It is replaced by a summary or, failing that, shrunk (see `shrink`).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.plugins.compaction import checkpoint, shrink, summary
from token_optimizer.plugins.compaction.checkpoint import Checkpoint
from token_optimizer.plugins.compaction.policy import Range, limits_for, policy_for
from token_optimizer.settings import engine, rules
from token_optimizer.values import Node, events
from token_optimizer.values.agent import Agent
from token_optimizer.values.plans import Limits, Plan, Step

_DANGER = 0.9
"""The share of the room from which the prompt is shrunk without waiting for a summary."""
_LEAST_RANGE = 0.1
"""The share of the threshold below which a range is not worth a broken cache."""
_RETRY_GROWTH = 0.1
"""The share of the threshold that the prompt must gain before a failed summary is tried again."""
_MASKED_LOAD = 0.5
"""The share of the goal that masking must reach, or the next cut would follow too soon."""
_LEAST_WORDS, _MOST_WORDS = 2500, 20_000


class Engine:
    provides = "compaction"

    def __init__(self, context: Context, config: Mapping[str, Any]) -> None:
        checks = {**engine.CHECKS, "modelPolicies": engine.model_policies, "auto": rules.boolean}
        self._context, self._own = context, rules.check_keys(config, checks)
        engine.check_together(context.settings, self._own)
        if context.settings["compaction"] and self._own.get("auto", context.settings["auto"]):
            context.register(_Automatic(context, self._own))

    @hookimpl
    def agent_limits(self, agent: Agent) -> Limits | None:
        return limits_for(agent, policy_for(agent, self._own))

    @hookimpl
    def archive_originals(self, agent: Agent, form: str, nodes: Sequence[Node]) -> list[str] | None:
        return checkpoint.originals(agent, nodes) if form == checkpoint.FORM else None

    @hookimpl
    def agent_compact(self, step: Step) -> Plan | None:
        job = _Job(self._context, step, self._own, retain=0)
        if job.plans_made or not job.old.nodes:
            return None
        return job.summarise() if job.order else job.fold()


class _Automatic:
    def __init__(self, context: Context, own: Mapping[str, Any]) -> None:
        self._context, self._own = context, own

    @hookimpl(trylast=True)
    def agent_pressure(self, step: Step) -> Plan | None:
        limits = limits_for(step.agent, policy_for(step.agent, self._own))
        if limits is None or limits.threshold <= 0:
            problem = "no room is left for a prompt" if limits else "its window is unknown"
            if step.agent.model or limits:
                self._warn(step, f"{problem}: check context_window")
            return None
        # No cut reaches the overhead, so the conversation may always use half of what that leaves.
        goal = max(limits.threshold, (step.overhead + limits.room) // 2)
        in_danger = step.pressure >= max(goal, _DANGER * limits.room)
        if limits.retain >= limits.threshold:
            self._warn(step, "the retained tail fills its threshold")
        elif step.pressure >= limits.threshold:
            job = _Job(self._context, step, self._own, limits.retain, limits.threshold)
            worthwhile = job.old.tokens >= _LEAST_RANGE * limits.threshold
            if worthwhile and job.order and job.may_ask and (plan := job.summarise()):
                return plan
            if (in_danger or (worthwhile and not job.order)) and (plan := job.shrink()):
                return plan
        return _Job(self._context, step, self._own, 0, goal).squeeze() if in_danger else None

    def _warn(self, step: Step, cause: str) -> None:
        self._context.warn_once("no summaries", model=step.agent.model, cause=cause)

    @hookimpl(trylast=True)
    def agent_overflow(self, step: Step) -> Plan | None:
        log, job = step.agent.log, _Job(self._context, step, self._own, retain=0)
        if not job.plans_made:
            attempt = _overflow_attempt(step)
            if attempt > job.policy["maxOverflowRetries"]:
                return None
            tip = step.surface[-1].key if step.surface else ""
            log.record(
                events.OVERFLOW, {"tip": tip, "attempt": attempt, "goal": _overflow_goal(step)}
            )
        overflow = log.last(events.OVERFLOW)
        assert overflow
        job.goal = overflow.data["goal"]
        if job.plans_made:
            return job.squeeze() if step.pressure > job.goal else None
        return (job.order and job.summarise()) or job.squeeze()


def _overflow_attempt(step: Step) -> int:
    """A reply, seen as new history or as usage, starts the count again."""
    last, usage = step.agent.log.last(events.OVERFLOW), step.agent.log.last(events.USAGE)
    if not last or not step.surface or last.data["tip"] != step.surface[-1].key:
        return 1
    return 1 if usage and usage.seq > last.seq else int(last.data["attempt"]) + 1


def _overflow_goal(step: Step) -> int:
    """If our count does not explain the refusal, the true limit is unknown: halve what we can."""
    limits = step.limits
    if limits and step.pressure >= limits.room and limits.threshold > 0:
        return limits.threshold
    halved = step.pressure - sum(node.tokens for node in step.surface if node.role != "system") // 2
    return min(halved, limits.threshold) if limits and limits.threshold > 0 else halved


class _Job:
    """One attempt to compact one request: its old range, and the ways to remove that."""

    def __init__(
        self, context: Context, step: Step, own: Mapping[str, Any], retain: int, goal: int = 0
    ) -> None:
        self._context, self._step = context, step
        self._archive = partial(context.archive_all, step.agent)
        self.policy = policy_for(step.agent, own)
        self.goal = goal or (step.limits.threshold if step.limits else 4 * _MOST_WORDS)
        self.old = Range.before_tail(step.surface, retain)
        self.order = summary.order_for(step, self.policy, self.old)
        ours = (summary.COMPONENT, *shrink.COMPONENTS)
        self.plans_made = [plan.component for plan in step.applied if plan.component in ours]

    @property
    def may_ask(self) -> bool:
        """Whether to ask for a summary: retries remain, and none has failed at about this size."""
        if self.plans_made.count(summary.COMPONENT) > self.policy["compactionRetries"]:
            return False
        log = self._step.agent.log
        end, cut = log.last(events.SUMMARY_END), log.last(events.CUT)
        if not end or "error" not in end.data or (cut and cut.seq > end.seq):
            return True
        return bool(abs(self._step.pressure - end.data["pressure"]) >= _RETRY_GROWTH * self.goal)

    def summarise(self) -> Plan | None:
        assert self.order
        return summary.summarise(self._context, self._step, self.order, self.old, self._checkpoint)

    def shrink(self) -> Plan | None:
        needed = self._step.pressure - int(_MASKED_LOAD * self.goal)
        return shrink.mask(self._step, self.old, max(1, needed), self._archive) or self.fold()

    def fold(self) -> Plan | None:
        if all(node.form == "checkpoint" for node in self.old.nodes):
            return None
        return shrink.fold(self._step, self.old, self._checkpoint, self._budget // 2, self._archive)

    def squeeze(self) -> Plan | None:
        """Reach the goal by any means: shrink the old range, and clip the results that remain."""
        needed = self._step.pressure - self.goal
        if needed > self.old.tokens and (plan := shrink.clip(self._step, needed, self._archive)):
            return plan
        plan = self.shrink() or shrink.clip(self._step, max(1, needed), self._archive)
        return plan or self._fold_newest()

    def _fold_newest(self) -> Plan | None:
        """Fold everything up to the newest result.

        This is for an exchange that no clipping makes fit, such as one of many results or images.
        """
        surface, limits = self._step.surface, self._step.limits
        ends = (at for at in range(len(surface), 0, -1) if surface[at - 1].role == "tool")
        whole = Range.up_to(surface, next(ends, 0))
        if (
            not limits
            or not self._step.pressure - whole.tokens < limits.room <= self._step.pressure
        ):
            return None
        checkpoint = Checkpoint.of(self._step.agent, whole.nodes, self._budget)
        return shrink.fold(self._step, whole, checkpoint, self._budget // 2, self._archive)

    @property
    def _budget(self) -> int:
        """The tokens of the user's words that a checkpoint may carry."""
        limits = self._step.limits
        most = min(_MOST_WORDS, limits.threshold // 4) if limits else _MOST_WORDS
        return min(most, max(_LEAST_WORDS, self.goal // 4))

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.of(self._step.agent, self.old.nodes, self._budget)
