"""Making one request: follow the history, carry out the plugins' plans, account for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from token_optimizer.errors import TokenOptimizerError
from token_optimizer.formats.blocks import as_text
from token_optimizer.formats.usage import read_usage
from token_optimizer.host import accounts
from token_optimizer.host.decisions import CUT
from token_optimizer.host.state import State
from token_optimizer.measure.tokens import Counter
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Summary, SummaryRequest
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
        self._limits: Limits | None = state.context.ask_each(agent, "agent_limits", agent=agent)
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
        if restored := self._state.restorations(self._agent):
            self._cut(self._step(), Plan("restore", restored))
        self.carry_out("agent_step")

    def carry_out(self, hook: str) -> None:
        """Ask `hook` for plans until it has none."""
        context, agent = self._state.context, self._agent
        for _ in range(_MAX_PLANS if getattr(context.hook, hook).get_hookimpls() else 0):
            step = self._step()
            plan = context.ask_each(agent, hook, step=step)
            if not (isinstance(plan, Plan) and plan.edits):
                return
            first = step.sent if hook == "agent_step" else 0
            if problem := next(filter(None, (_fault(step, e, first) for e in plan.edits)), None):
                context.fail(agent, hook, TokenOptimizerError(f"a plan {problem}"))
                return
            restored = self._state.restorations(agent, plan.edits)
            self._cut(step, replace(plan, edits=plan.edits + restored))

    def _cut(self, step: Step, plan: Plan) -> None:
        state, surface = self._state, step.surface
        sources = [[surface[surface.position(key) or 0] for key in e.keys] for e in plan.edits]
        anchor = state.conversation.anchor([nodes[-1] for nodes in sources])
        state.journal.record(CUT, **accounts.cut(step, plan, sources, anchor))
        if plan.closing:
            state.journal.record(plan.closing[0], **plan.closing[1])
        state.commit(self._agent)
        state.conversation.apply(state.journal.decisions.cuts[anchor.key][-1], anchor, self._agent)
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
        """The request when nothing can be stored: known decisions, and new results unreduced."""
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
        self._state.commit(self._agent)  # The bracket's start is stored before the model is asked.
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
        try:
            return replace(reply, usage=read_usage(reply.usage))
        except ValueError:  # The summary has been paid for, and our own count stands in.
            return replace(reply, usage=None)


def _fault(step: Step, edit: Edit, first: int) -> str | None:
    """Why the request would not stay valid after `edit`, which may start at `first`."""
    surface = step.surface
    found = [surface.position(key) for key in edit.keys]
    positions = [position for position in found if position is not None and position >= first]
    if not positions or len(positions) < len(found):
        return "names a node that it may not edit"
    if edit.note:
        return None if surface.can_remove(edit.keys) else "would part a call from its result"
    node = surface[positions[0]]
    is_text = len(positions) == 1 and node.role == "tool" and bool(node.text)
    return None if is_text else "rewrites something other than one result's text"


def _as_text(value: Any) -> str:
    return "" if value is None else as_text(value)


@lru_cache(maxsize=32)
def _count(counter: Counter, text: str) -> int:
    return counter.count(text)
