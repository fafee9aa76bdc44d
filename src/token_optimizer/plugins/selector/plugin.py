"""The selector's hooks: which stages run, what holds them back, and the record of why."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from token_optimizer.errors import ConfigError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.plugins.selector import retrieve, sizes, tail_trim
from token_optimizer.plugins.selector.history import history
from token_optimizer.plugins.selector.job import Job, Verdict
from token_optimizer.plugins.selector.skeleton import SKELETON
from token_optimizer.reducers.instructions import carries_instruction
from token_optimizer.reducers.pipeline import BUILT_IN
from token_optimizer.settings.profiles import Policy, resolve
from token_optimizer.settings.selector import PROFILES
from token_optimizer.values import Node, events
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Tool
from token_optimizer.values.plans import Limits, Plan, Step
from token_optimizer.values.results import Kept, Shortened, ToolResult


class Stage(NamedTuple):
    component: str
    phase: str
    """`fresh` edits results that no request has carried, and `pressure` those that one has."""
    is_chosen: Callable[[Policy], object]
    judge: Callable[[Job], Verdict]


STAGES = (
    Stage("aggregate", "fresh", lambda policy: policy.aggregate, sizes.aggregate),
    Stage(sizes.NATIVE, "fresh", lambda policy: policy.native, sizes.native_new),
    Stage(sizes.NATIVE, "pressure", lambda policy: policy.native, sizes.native_old),
    Stage("history", "pressure", lambda policy: policy.history_mode != "disabled", history),
    Stage("tail-trim", "pressure", lambda policy: policy.tail_trim_trigger, tail_trim.tail_trim),
)


class Selector:
    def __init__(self, context: Context) -> None:
        self._context = context
        if context.settings["compaction"]:
            context.register(_UnderPressure(context))

    @hookimpl
    def session_tools(self, agent: Agent) -> list[Tool]:
        return [retrieve.TOOL] if agent.settings["profile"] in PROFILES else []

    @hookimpl
    def tools_execute(self, agent: Agent, name: str, arguments: Mapping[str, Any]) -> str | None:
        if name != retrieve.TOOL.name:
            return None
        return retrieve.retrieve(self._context, agent, arguments)

    @hookimpl
    def result_reduce(self, agent: Agent, result: ToolResult) -> Shortened | Kept | None:
        context = self._context
        if agent.settings["profile"] not in PROFILES:
            return None
        if agent.preset == "minimal":
            return Kept("minimal-preset")
        if (policy := _policy(context, agent, None)) is None:
            return Kept("policy-unresolved")
        if policy.fresh is None:
            return Kept("profile-policy")
        if carries_instruction(result.text):
            return Kept("instruction")
        if lack := _lack(context, agent):
            return Kept(lack)
        offered = (each for some in context.hook.result_reducers() for each in some)
        reducers = [each for each in offered if each not in BUILT_IN]
        reducers += [SKELETON] if agent.settings["codeSkeleton"]["enabled"] else []
        return sizes.fresh(agent, result, policy.fresh, [*reducers, *BUILT_IN])

    @hookimpl
    def archive_originals(self, agent: Agent, form: str, nodes: Sequence[Node]) -> list[str] | None:
        if form != tail_trim.FORM:
            return None
        results = (node for node in nodes if node.role == "tool")
        texts = [(n.spill and self._context.text_of(agent, n.spill)) or n.text for n in results]
        return [tail_trim.group_of([call for node in nodes for call in node.calls], texts)]

    @hookimpl
    def agent_step(self, step: Step) -> Plan | None:
        return _first_plan(self._context, step, "fresh")


class _UnderPressure:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl
    def agent_pressure(self, step: Step) -> Plan | None:
        return _first_plan(self._context, step, "pressure")

    @hookimpl
    def agent_overflow(self, step: Step) -> Plan | None:
        if not step.agent.settings["maxOverflowRetries"]:
            return None
        return _first_plan(self._context, step, "pressure", overflow=True)


def _first_plan(context: Context, step: Step, phase: str, overflow: bool = False) -> Plan | None:
    """The plan of the first stage of this phase that has one. Each acts once for a request."""
    agent = step.agent
    if agent.settings["profile"] not in PROFILES:
        return None
    if (policy := _policy(context, agent, step.limits)) is None:
        return None
    job = Job(step, policy, partial(context.text_of, agent), overflow)
    done = {(plan.component, plan.details.get("stage")) for plan in step.applied}
    if phase == "fresh" and job.is_repeat:
        return None
    for stage in STAGES:
        if cause := _switched_off(agent, policy, stage):
            _note(agent, stage, Verdict("profile-policy", {"cause": cause}))
        elif stage.phase == phase and (stage.component, phase) not in done:
            try:
                if plan := _run(context, job, stage):
                    return plan
            except Exception as error:
                # If it escaped, the stages after it and the engine would not be asked.
                context.fail(agent, stage.component, error)
    return None


def _run(context: Context, job: Job, stage: Stage) -> Plan | None:
    agent = job.step.agent
    verdict = Verdict(lack) if (lack := _lack(context, agent)) else stage.judge(job)
    if verdict.offers and stage.phase == "pressure" and (wait := _reason_to_wait(job)):
        verdict = replace(verdict, reason=wait, offers=())
    if verdict.figures.get("shortfallTokens"):
        context.warn_once("a step's results stay above aggregateTargetTokens")
    if not verdict.offers:
        _note(agent, stage, verdict)
        return None
    context.archive_all(agent, (text for offer in verdict.offers for text in offer.originals))
    counts = [[offer.before, offer.after] for offer in verdict.offers]
    details = {**verdict.figures, "stage": stage.phase, "rewrites": counts}
    return Plan(stage.component, tuple(offer.edit for offer in verdict.offers), details)


def _policy(context: Context, agent: Agent, limits: Limits | None) -> Policy | None:
    try:
        return resolve(agent.settings, agent.context_window, limits.threshold if limits else None)
    except ConfigError as error:
        last = agent.log.last(events.FAILURE)
        if last is None or last.data["errorMessage"] != str(error):
            context.fail(agent, "policy-resolution", error)
        return None


def _switched_off(agent: Agent, policy: Policy, stage: Stage) -> str | None:
    """The setting that turns a stage off, if one does."""
    if not stage.is_chosen(policy):
        return "profile"
    if agent.preset == "minimal":
        return "minimal-preset"
    switches = ("compaction", "ageing") if stage.phase == "pressure" else ()
    return next((switch for switch in switches if not agent.settings[switch]), None)


def _lack(context: Context, agent: Agent) -> str | None:
    """What every rewrite needs and this session does not have."""
    if not (counter := agent.counter).exact:
        cause, command = counter.reason, "token-optimizer tokenizers download"
        cause += "" if command in cause else f"; `{command}` fetches one that is on the Hub"
        context.warn_once("no rewrites without exact token counts", model=agent.model, cause=cause)
        return "exact-tokenizer-unavailable"
    return None if context.hook.archive_load.get_hookimpls() else "recovery-tool-unavailable"


def _reason_to_wait(job: Job) -> str | None:
    """Why a cut that is due must wait, if it must. Nothing waits at the threshold."""
    step, agent = job.step, job.step.agent
    if job.at_threshold or step.at_threshold:
        return None
    was_held = any(reason.startswith("fork-prefix") for reason in _standing(agent).values())
    if agent.parent and (agent.log.last(events.REQUEST) is None or (job.is_repeat and was_held)):
        return "fork-prefix"
    return "signed-reasoning" if step.must_wait_for_user else None


def _note(agent: Agent, stage: Stage, verdict: Verdict) -> None:
    """Record why a stage did nothing, unless that is what the log already says."""
    name, standing = f"{stage.component} {stage.phase}", _standing(agent)
    reason = f"{verdict.reason} {verdict.figures.get('cause', '')}".strip()
    if standing.get(name) != reason:
        facts = {"component": stage.component, "stage": stage.phase, "reason": verdict.reason}
        agent.log.record(
            events.SKIP, {**facts, **verdict.figures, "standing": {**standing, name: reason}}
        )


def _standing(agent: Agent) -> Mapping[str, str]:
    """Each stage's latest reason. Every skip carries them all, so the last one is enough."""
    skip, cut = agent.log.last(events.SKIP), agent.log.last(events.CUT)
    standing: dict[str, str] = dict(skip.data.get("standing", {})) if skip else {}
    if skip and cut and cut.seq > skip.seq:
        standing.pop(f"{cut.data['component']} {cut.data['details'].get('stage')}", None)
    return standing
