"""Making one request: follow the history, carry out the plugins' plans, account for it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from token_optimizer.errors import LogError, TokenOptimizerError
from token_optimizer.formats.usage import read_usage
from token_optimizer.host import accounts
from token_optimizer.host.decisions import CUT
from token_optimizer.host.state import State
from token_optimizer.measure.tokens import Counter
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node, Summary, SummaryRequest
from token_optimizer.values.plans import Edit, Limits, Plan, Step, SummaryOrder

_MAX_PLANS = 32
"""For each hook and request, so that a plugin that never stops planning cannot hang the agent."""


class Request:
    def __init__(
        self,
        state: State,
        agent: Agent,
        messages: Sequence[Any],
        summarize: Callable[[SummaryRequest], Any] | None,
    ) -> None:
        self._state, self._agent, self._messages = state, agent, messages
        self._summarize = summarize
        self.applied: list[Plan] = []
        self._limits: Limits | None = state.context.ask(agent, "agent_limits", agent=agent)
        system, tools = map(_as_text, state.preamble)
        offered = state.journal.header["tools"]
        counter = agent.counter
        self._own_tools = _count(counter, _as_text(offered or None))
        listed = any(tool["name"] in tools for tool in offered)
        self._fixed = _count(counter, system) + _count(counter, tools)
        self._fixed += 0 if listed else self._own_tools

    def follow(self) -> None:
        """Settle the form of every new result."""
        self._state.follow(self._agent, self._messages)
        self.carry_out("agent_step")

    def carry_out(self, hook: str) -> None:
        """Ask `hook` for plans until it has none."""
        state, agent = self._state, self._agent
        for _ in range(_MAX_PLANS if getattr(state.context.hook, hook).get_hookimpls() else 0):
            step = self._step()
            plan: Plan | None = state.context.ask(agent, hook, step=step)
            if plan is None or not plan.edits:
                return
            try:
                first = step.sent if hook == "agent_step" else 0
                sources = [_sources(step, edit, first) for edit in plan.edits]
            except TokenOptimizerError as error:
                state.context.fail(agent, hook, error)
                return
            restored = tuple(state.restorations(agent, plan.edits))
            plan = replace(plan, edits=plan.edits + restored)
            sources += [_sources(step, edit, 0) for edit in restored]
            anchor = state.conversation.anchor([nodes[-1] for nodes in sources])
            state.journal.record(CUT, **accounts.cut(step, plan, sources, anchor))
            if plan.closing:
                state.journal.record(plan.closing[0], **plan.closing[1])
            state.commit(agent)
            cut = state.journal.decisions.cuts[anchor.key][-1]
            state.conversation.apply(cut, anchor, agent)
            self.applied.append(plan)

    def send(self) -> list[Any]:
        """The messages to send. Asking twice for one request accounts for it once."""
        data = accounts.request(self._step(), self._fixed, self._own_tools)
        last = self._agent.log.last("request")
        if not last or any(last.data[key] != data[key] for key in ("tip", "tokens")):
            self._agent.log.record("request", **data)
        return self.render()

    def render(self) -> list[Any]:
        return self._state.conversation.render(self._messages)

    def unreduced(self) -> list[Any]:
        """The request when nothing can be stored: known decisions, and new results whole."""
        self._state.follow(self._agent, self._messages, reduce=False)
        return self.render()

    def _step(self) -> Step:
        agent, surface = self._agent, self._state.conversation.surface
        sent, cached = accounts.sent_and_cached(agent, surface)
        return Step(
            agent,
            surface,
            overhead=self._fixed + accounts.uncounted(agent),
            sent=sent,
            cached=cached,
            limits=self._limits,
            applied=tuple(self.applied),
            summarize=self._summary if self._summarize else None,
        )

    def _summary(self, order: SummaryOrder) -> Summary:
        assert self._summarize
        if not self._state.flush(self._agent):  # It stores the bracket's start.
            raise LogError("no summary is asked for while it could not be stored")
        conversation = self._state.conversation
        messages = conversation.render(self._messages, order.end)
        messages = conversation.arrange([*messages, conversation.format.note(order.instruction)])
        reply = self._summarize(
            SummaryRequest(messages, order.provider, order.model, order.max_tokens)
        )
        if not isinstance(reply, Summary):
            reply = Summary(*reply) if isinstance(reply, tuple) else Summary(reply or "")
        if not isinstance(reply.text, str):
            raise TokenOptimizerError("`summarize` must return text, or text and usage")
        return reply if reply.usage is None else replace(reply, usage=read_usage(reply.usage))


def _sources(step: Step, edit: Edit, first: int) -> list[Node]:
    """The nodes that an edit replaces. Raises unless the request stays valid without them."""
    surface = step.surface
    found = [surface.position(key) for key in edit.keys]
    positions = [position for position in found if position is not None and position >= first]
    if not positions or len(positions) < len(found):
        raise TokenOptimizerError("a plan names a node that it may not edit")
    nodes = [surface[position] for position in positions]
    if not edit.note:
        if len(nodes) > 1 or nodes[0].role != "tool" or nodes[0].media:
            raise TokenOptimizerError("a plan rewrites something other than one result's text")
        return nodes
    start, end = positions[0], positions[-1] + 1
    whole = edit.keys == tuple(node.key for node in surface[start:end] if node.role != "system")
    if not (whole and surface.can_cut(start) and surface.can_cut(end)):
        raise TokenOptimizerError("a plan would part a call from its result")
    return nodes


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


@lru_cache(maxsize=32)
def _count(counter: Counter, text: str) -> int:
    return counter.count(text)
