"""One request, from the caller's prompt to the messages that go out. Start reading at `prepare`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

from token_optimizer.errors import TokenOptimizerError
from token_optimizer.measure.cache import Outlook
from token_optimizer.providers.format import Wire
from token_optimizer.providers.usage import read_usage
from token_optimizer.sessions import accounts, cuts, learning, results
from token_optimizer.sessions.caching import Caching
from token_optimizer.sessions.conversation import Conversation
from token_optimizer.sessions.render import arranged, render
from token_optimizer.values import (
    Agent,
    Limits,
    Node,
    Plan,
    Prompt,
    Step,
    Summary,
    SummaryOrder,
    SummaryRequest,
    Surface,
    ToolResult,
    events,
)

_MAX_PLANS = 32
"""The limit for each hook and request, so that a plugin cannot hang the agent by planning."""


class Request:
    def __init__(
        self,
        conversation: Conversation,
        agent: Agent,
        prompt: Prompt,
        summarize: Callable[[SummaryRequest], Any] | None = None,
    ) -> None:
        conversation.count_as(agent)
        self._conversation, self._context = conversation, conversation.context
        self._agent, self._prompt, self._summarize = agent, prompt, summarize
        self._head = conversation.head(agent, prompt)
        self._limits: Limits | None = self._context.ask_each(agent, "agent_limits", agent=agent)
        self._held: list[int] = []
        self._known: tuple[Step, Outlook] | None = None
        self.applied: list[Plan] = []

    def prepare(self) -> None:
        """Make all of the request's decisions. `messages` then writes the messages to send."""
        # 1. Read what is new in the history, replay the stored decisions on it, and give each new
        #    result its form. A side request stops here.
        self.follow("held-by-provider" if self._prompt.is_partial else "")
        if self._prompt.is_side or self._prompt.is_partial:
            self._agent.log.record(events.SIDE_REQUEST, {"tokens": self._step().pressure})
            return
        # 2. Let plugins edit the new results together, and then what was sent before.
        self.carry_out("agent_step")
        if self._agent.settings["compaction"]:
            self.carry_out("agent_pressure")
        # 3. Choose the cache breakpoints, and forecast the bill.
        self.account()

    def follow(self, hindrance: str = "") -> None:
        """Bring the surface up to date with the prompt, and decide on each new result.

        `hindrance`, if given, is the reason why new results must not be reduced.
        """
        conversation, agent = self._conversation, self._agent

        @cache
        def bound_until() -> int:
            """A change to a result before this node would invalidate the model's reasoning."""
            if not (self._prompt.went_direct and agent.traits.reasoning == "bound"):
                return 0
            return next((n.index for n in reversed(conversation.history.nodes) if n.signed), 0)

        def first_form(node: Node) -> Any:
            reason = hindrance or ("already-sent" if node.index < bound_until() else "")
            return results.first_form(conversation, agent, node, ToolResult.of(node), reason)

        conversation.follow(self._prompt.messages, agent, first_form)
        self._known = None
        if not hindrance and (restored := results.restorations(conversation, agent)):
            self._cut(self._step(), Plan("restore", restored))

    def carry_out(self, hook: str) -> None:
        """Ask `hook` for plans until it has none."""
        context, agent = self._context, self._agent
        for _ in range(_MAX_PLANS if getattr(context.hook, hook).get_hookimpls() else 0):
            step = self._step()
            plan = context.ask_each(agent, hook, step=step)
            if not (isinstance(plan, Plan) and plan.edits):
                return
            first = step.sent if hook == "agent_step" else 0
            if problem := next(
                filter(None, (cuts.fault(step, e, first) for e in plan.edits)), None
            ):
                context.fail(agent, hook, TokenOptimizerError(f"a plan {problem}"))
                return
            restored = results.restorations(self._conversation, agent, plan.edits)
            self._cut(step, replace(plan, edits=plan.edits + restored))

    def account(self) -> None:
        """Choose our cache breakpoints and log the forecast, once even if a request is repeated."""
        caching, log = self.caching, self._agent.log
        self._held, outlook = caching.to_hold(), self._now()[1]
        stored, last = caching.after(self._held), log.last(events.REQUEST)
        before = last and (last.data["cache"]["head"], last.data["cache"]["entries"][:1])
        if before != (stored["head"], stored["entries"][:1]):
            data = accounts.request(self._step(), self._head, outlook, stored, caching.marks_end)
            log.record(events.REQUEST, data)

    def messages(self) -> list[Any]:
        conversation, caching = self._conversation, self.caching
        marks = {n: partial(self._marked, marker=caching.marker_at(n)) for n in self._held}
        return render(conversation.format, conversation.surface, self._prompt.messages, marks)

    @property
    def caching(self) -> Caching:
        surface, marked = self._conversation.surface, {}
        for key, lifetimes in self._conversation.history.breakpoints.items():
            if (position := surface.position(key)) is not None:
                marked[position + 1] = lifetimes
        return Caching(self._agent, surface, self._prompt, self._head, marked)

    def _marked(self, message: Any, marker: dict[str, Any]) -> Any:
        return cast(Wire, self._conversation.format).with_breakpoint(message, marker) or message

    def _step(self) -> Step:
        return self._now()[0]

    def _now(self) -> tuple[Step, Outlook]:
        """The current step and cache outlook, reused until the surface changes."""
        if self._known:
            return self._known
        agent, surface, outlook = self._agent, self._conversation.surface, self.caching.outlook()
        last = agent.log.last(events.REQUEST)
        tip = surface.position(last.data["tip"]) if last else None
        # The provider ignores all that is before its own summary.
        overhead = max(0, self._head.tokens + learning.learned_by(agent)["uncounted"])
        overhead -= surface.tokens(0, surface.compacted)
        step = Step(
            agent,
            surface,
            outlook.prices(agent.prices.at(overhead + surface.tokens())),
            overhead,
            sent=max(surface.seen, 0 if tip is None else tip + 1),
            cached=outlook.stored if outlook.warm or last is None else 0,
            breakpoints=outlook.breakpoints,
            bills=accounts.bills(agent),
            prompt=self._prompt,
            replies_are_fixed=getattr(self._conversation.format, "REPLIES_ARE_FIXED", False),
            limits=self._limits,
            applied=tuple(self.applied),
            summarize=self._summary if self._summarize else None,
        )
        self._known = step, outlook
        return self._known

    def _cut(self, step: Step, plan: Plan) -> None:
        """Record a plan as a cut, and apply it.

        A summary has been paid for, so it is stored at once. Other cuts are stored with the
        request.
        """
        conversation, agent = self._conversation, self._agent
        cut = cuts.stored(step, plan, self._now()[1], conversation.anchor)
        agent.log.record(events.CUT, cut)
        if plan.closing:
            agent.log.record(events.SUMMARY_END, plan.closing)
            conversation.commit(agent)
        conversation.apply(cut, agent)
        self.applied.append(plan)
        self._known = None

    def _summary(self, order: SummaryOrder) -> Summary:
        assert self._summarize
        conversation, format = self._conversation, self._conversation.format
        conversation.commit(self._agent)  # Store `compaction/start` before the model is asked.
        messages = render(format, Surface(conversation.surface[: order.end]), self._prompt.messages)
        messages = arranged(format, [*messages, format.note(order.instruction)])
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
