"""One conversation, as its caller uses it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from token_optimizer import telemetry
from token_optimizer.errors import CompactionError
from token_optimizer.measure import prices
from token_optimizer.providers import breakpoints
from token_optimizer.providers.usage import read_usage
from token_optimizer.sessions import accounts, bodies, figures, learning, results, threads
from token_optimizer.sessions.conversation import Conversation
from token_optimizer.sessions.head import Head
from token_optimizer.sessions.history import copied
from token_optimizer.sessions.request import Request
from token_optimizer.values import (
    Agent,
    Call,
    Node,
    Prompt,
    SummaryRequest,
    Surface,
    Tool,
    ToolResult,
    events,
)
from token_optimizer.values.messages import spill_id
from token_optimizer.values.results import is_retrieval

Summarize = Callable[[SummaryRequest], Any]
"""Returns the summary's text, its text and usage, or a `Summary`. It may be async."""
Body = Mapping[str, Any]
T = TypeVar("T")

_NO_LOG = "log-unavailable"
_summarising: ContextVar[Conversation | None] = ContextVar("summarising", default=None)


class Session:
    """One conversation, from `Host.session`. Safe to share between threads; cheap to get again.

    The async methods, such as `aprepare`, run the method of the same name on a worker thread.
    """

    def __init__(
        self,
        conversation: Conversation,
        agent: Agent,
        summarize: Summarize | None,
        window: int | None,
    ) -> None:
        """`window` is the context window if the caller gave one, and not the model's own."""
        self.agent = agent
        self._conversation, self._summarize, self._window = conversation, summarize, window
        self._reserves_output = agent.max_output_tokens is not None

    @property
    def id(self) -> str:
        return self.agent.id

    @property
    def tools(self) -> list[Any]:
        """The tool definitions to add to each request. They never change within a session."""
        define = self._conversation.format.tool
        return [define(Tool(**tool)) for tool in copied(self._conversation.log.header["tools"])]

    @property
    def labels(self) -> Mapping[str, str]:
        """The labels that the session started with."""
        return dict(self._conversation.log.header.get("labels", {}))

    @property
    def figures(self) -> dict[str, Any]:
        """What `projection` returns, as far as this process has read the log."""
        return figures.view(self._conversation.log.projections, self._conversation.log.figures)

    @property
    def surface(self) -> Surface:
        """The last request's nodes, for a host that makes the edits itself. Read only."""
        return self._conversation.surface

    def handles(self, name: str) -> bool:
        """Whether `name` is one of `tools`, with or without a prefix. If so, use `call_tool`."""
        return self._own_name(name) is not None

    def prepare_request(
        self, body: Body, *, side: bool | None = None, went_direct: bool = False
    ) -> dict[str, Any]:
        """The body to send, given a provider's whole request body, which is never changed.

        `side` says whether it is a side request, such as one for a title; None infers that from the
        body. `went_direct` says that earlier steps which this session has not seen reached the
        model unchanged.
        """
        conversation, format = self._conversation, self._conversation.format
        prompt = bodies.read(format, body)
        if _summarising.get() is conversation:  # The summary request is already prepared.
            return bodies.write(format, body, list(prompt.messages), self.tools)
        with conversation.turn:
            with conversation.lock:  # Held no further, as a summary lets go of it only once.
                last = self.agent.log.last(events.REQUEST)
                if not (prompt.tools or (last and last.data["hasSteps"])):
                    self._note(lambda: None)  # Another replica may have made the first steps.
                if side is not False and bodies.is_unrelated(format, self.agent, prompt):
                    return self._pass_through(body, prompt)
                if side is None:
                    side = prompt.is_side or bodies.is_aside(self.agent, prompt)
            prompt = replace(prompt, is_side=side, went_direct=went_direct)
            return self._prepare(prompt, partial(self._body, body))

    def prepare(self, messages: Iterable[Any], tools: Any = None, system: Any = None) -> list[Any]:
        """The messages to send, given the whole history. `messages` are never changed.

        Pass the request's `tools`, and its `system` if that is no message, to have them counted.
        """
        if _summarising.get() is self._conversation:
            return list(messages)  # The summary request is already prepared.
        marked = breakpoints.lifetimes(tools) + breakpoints.lifetimes(system)
        prompt = Prompt(_history(messages), system, tools, head_breakpoints=marked)
        return self._prepare(prompt, Request.messages)

    def decide(self, prompt: Prompt) -> None:
        """Make a request's decisions but no messages, for a caller that reads `surface`."""
        self._prepare(prompt, lambda request: None)

    def recover_overflow(self, refused: Iterable[Any] | Body) -> Any:
        """After a context-length error, return smaller messages or a smaller body to retry with.

        The result is of the same kind as `refused`. None means that the error must stand.
        """
        conversation = self._conversation
        if _summarising.get() is conversation or not self.agent.settings["compaction"]:
            return None

        def work(request: Request) -> Any:
            request.follow()
            request.carry_out("agent_step")
            self.agent.log.record(events.REFUSED, accounts.refusal(self.agent))
            before = len(request.applied)
            request.carry_out("agent_overflow")
            if len(request.applied) == before:
                return None
            request.account()
            return (
                self._body(refused, request) if isinstance(refused, Mapping) else request.messages()
            )

        if isinstance(refused, Mapping):
            prompt = bodies.read(conversation.format, refused)
        else:
            prompt = self._like_the_last(refused)
        return None if prompt.is_partial else self._run(prompt, work, lambda request: None)

    def compact(self, messages: Iterable[Any]) -> list[Any]:
        """Compact now, and return the messages to send. Raises `CompactionError` if that fails."""
        conversation, log = self._conversation, self.agent.log
        if _summarising.get() is conversation:
            raise CompactionError("busy", "this session is already being compacted")
        engines = conversation.context.hook.agent_compact.get_hookimpls()
        if not (self.agent.settings["compaction"] and engines):
            raise CompactionError("unavailable", "compaction is turned off")

        def work(request: Request) -> list[Any]:
            request.follow()
            request.carry_out("agent_step")
            before = log.last(events.SUMMARY_END), log.last(events.FAILURE), len(request.applied)
            request.carry_out("agent_compact")
            conversation.commit(self.agent)
            if len(request.applied) == before[2]:
                if (end := log.last(events.SUMMARY_END)) and end is not before[0]:
                    raise CompactionError("summary", f"no usable summary: {end.data.get('error')}")
                if (failure := log.last(events.FAILURE)) and failure is not before[1]:
                    raise CompactionError("persistence", failure.data["errorMessage"])
            return request.messages()

        def refuse(request: Request) -> list[Any]:
            raise CompactionError("persistence", "the session log cannot be written")

        return self._run(self._like_the_last(messages), work, refuse)

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        """Run one of `tools` for the model. A bad call returns error text instead of raising."""
        if (own := self._own_name(name)) is None:
            names = ", ".join(tool["name"] for tool in self._conversation.log.header["tools"])
            return f"Error: there is no tool named {name!r}. This plugin offers: {names}."
        if not isinstance(arguments, Mapping):
            arguments = Call("", name, str(arguments)).parsed
        conversation = self._conversation
        given = {"agent": self.agent, "name": own, "arguments": arguments}
        with self.recording():
            reply = conversation.context.ask(self.agent, "tools_execute", **given)
            if (reply or "").startswith("Error: ") and conversation.heal(self.agent):
                reply = conversation.context.ask(self.agent, "tools_execute", **given)
        return f"Error: {name} is not working now. Carry on without it." if reply is None else reply

    def record_usage(self, usage: Any) -> None:
        """Record the last request's billed usage: the provider's usage object, or a `Usage`."""
        if usage is not None and _summarising.get() is not self._conversation:
            billed = read_usage(usage)

            def work() -> None:
                if data := accounts.usage(self._counting(), billed):
                    self.agent.log.record(events.USAGE, data)

            self._note(work)
            if learning.caches_nothing(self.agent) and self.agent.traits.cache_seconds:
                advice = "the provider reports no cached tokens; is caching turned on?"
                self._conversation.context.warn_once(advice, model=self.agent.model)

    def record_refusal(self) -> None:
        """Note that the provider refused the last request, and so billed nothing for it."""
        self._note(lambda: self.agent.log.record(events.REFUSED, accounts.refusal(self.agent)))

    def follow(self, messages: Sequence[Any]) -> None:
        """Take in the history between requests, so that `post_execute` sees the model's reply."""
        self._run(self._like_the_last(messages), Request.follow, lambda request: None)

    def record_reply(self, id: str) -> None:
        """Record a reply's id, so that a request which names it can be traced to this session."""
        with self.recording():
            self.agent.log.record(events.REPLY, {"id": id})

    def post_execute(self, result: ToolResult) -> str:
        """Return the text to show the model for one new result. `prepare` will show the same."""
        if result.nested:
            return result.text
        conversation = self._conversation

        def shown(hindrance: str = "") -> str:
            conversation.count_as(agent := self._counting())
            node = Node("tool", result.text, call_id=result.call_id, is_error=result.is_error)
            node = conversation.history.name(replace(node, blocks=result.blocks), agent)
            if result.host_limit and len(result.text) > result.host_limit:
                node = replace(node, baseline=node.baseline * result.host_limit // len(result.text))
            if not result.call_id:
                call = json.dumps([result.tool, dict(result.arguments)], default=str)
                node = replace(node, key=f"{node.key}.{spill_id(call)[-8:]}")
            if node.edited:
                return result.text
            rewrite = results.first_form(conversation, agent, node, result, hindrance)
            return result.text if rewrite is None or rewrite.text is None else rewrite.text

        with conversation.turn, conversation.lock:
            return conversation.durably(self.agent, shown, partial(shown, _NO_LOG))

    def dispatch_log(self, result: ToolResult) -> str:
        """The text to log of a result that a program received whole."""
        with self.recording():
            decision = self._conversation.context.ask_each(
                self.agent, "tools_ptc_dispatch_log", agent=self.agent, result=result
            )
        return result.text if decision is None or decision.content is None else decision.content

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Lock the session while events are recorded in `agent.log`, then store them."""
        with self._conversation.lock:
            yield
            self._conversation.note(self.agent)

    def projection(self) -> dict[str, Any]:
        """Savings, context and cache figures. Other plugins' projections are under their keys."""
        self._note(lambda: None)
        return self.figures

    async def aprepare_request(self, body: Body, *, side: bool | None = None) -> dict[str, Any]:
        return await threads.run(partial(self.prepare_request, side=side), body)

    async def aprepare(
        self, messages: Iterable[Any], tools: Any = None, system: Any = None
    ) -> list[Any]:
        return await threads.run(self.prepare, list(messages), tools, system)

    async def arecover_overflow(self, refused: Iterable[Any] | Body) -> Any:
        given = refused if isinstance(refused, Mapping) else list(refused)
        return await threads.run(self.recover_overflow, given)

    async def acompact(self, messages: Iterable[Any]) -> list[Any]:
        return await threads.run(self.compact, list(messages))

    async def acall_tool(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        return await threads.run(self.call_tool, name, arguments)

    async def arecord_usage(self, usage: Any) -> None:
        await threads.run(self.record_usage, usage)

    async def apost_execute(self, result: ToolResult) -> str:
        return await threads.run(self.post_execute, result)

    def _note(self, work: Callable[[], object]) -> None:
        with self._conversation.lock:
            self._conversation.note(self.agent, work)

    def _own_name(self, name: str) -> str | None:
        names = [tool["name"] for tool in self._conversation.log.header["tools"]]
        prefixed = (each for each in names if is_retrieval(each) and name.endswith(each))
        return name if name in names else next(prefixed, None)

    def _prepare(self, prompt: Prompt, write: Callable[[Request], T]) -> T:
        def work(request: Request) -> T:
            request.prepare()
            return write(request)

        def without_log(request: Request) -> T:
            request.follow(_NO_LOG)  # The decisions that are known, and new results unreduced.
            return write(request)

        if not prompt.is_side:
            self._conversation.prompt = replace(prompt, messages=(), is_whole=False)
        return self._run(prompt, work, without_log)

    def _run(
        self, prompt: Prompt, work: Callable[[Request], T], otherwise: Callable[[Request], T]
    ) -> T:
        conversation = self._conversation
        prompt = replace(prompt, time=conversation.log.clock())

        def attempt(job: Callable[[Request], T]) -> T:
            summarize = self._summarize and partial(self._ask_summary, preparation)
            outcome = job(
                request := Request(conversation, self._counting(prompt), prompt, summarize)
            )
            preparation.facts |= {
                "history_tokens": conversation.surface.baseline(),
                "sent_tokens": conversation.surface.tokens(),
                "cuts": len(request.applied),
                "is_side": prompt.is_side,
                "is_stored": job is work,
            }
            return outcome

        with conversation.turn, conversation.lock, ExitStack() as stack:
            preparation = telemetry.Preparation()
            if work is not Request.follow:
                preparation = stack.enter_context(telemetry.request(self.agent, prompt.model))
            return conversation.durably(
                self.agent, lambda: attempt(work), lambda: attempt(otherwise)
            )

    def _counting(self, prompt: Prompt | None = None) -> Agent:
        """The agent with the model and the output limit of `prompt`, and its learned scale."""
        agent, changes = self.agent, dict[str, Any]()
        if prompt and isinstance(prompt.model, str) and prompt.model != agent.model:
            window = self._window or prices.context_window(agent.provider, prompt.model)
            agent = replace(agent, model=prompt.model, context_window=window)
        if prompt and type(limit := prompt.max_output_tokens) is int and not self._reserves_output:
            fits = 0 < limit < (agent.context_window or 0) // 2
            changes["max_output_tokens"] = limit if fits else None
        changes["scale"] = 1.0 if agent.counter.exact else learning.learned_by(agent)["scale"]
        if any(getattr(agent, name) != value for name, value in changes.items()):
            agent = replace(agent, **changes)
        if not (prompt and prompt.is_side):
            self.agent = agent
        return agent

    def _like_the_last(self, messages: Iterable[Any]) -> Prompt:
        return replace(self._conversation.prompt, messages=_history(messages))

    def _body(self, body: Body, request: Request) -> dict[str, Any]:
        caching, closing = request.caching, None
        if caching.needs_closing_breakpoint and not caching.prompt.is_side:
            closing = caching.marker_at(len(self.surface))
        return bodies.write(
            self._conversation.format, body, request.messages(), self.tools, closing
        )

    def _pass_through(self, body: Body, prompt: Prompt) -> dict[str, Any]:
        texts = (
            node.text for each in prompt.messages for node in self._conversation.format.read(each)
        )
        tokens = Head.of(self.agent, prompt, ()).tokens + sum(map(self.agent.cost, texts))
        with self.recording():
            self.agent.log.record(events.SIDE_REQUEST, {"tokens": tokens})
        return dict(body)

    def _ask_summary(self, preparation: telemetry.Preparation, messages: SummaryRequest) -> Any:
        assert self._summarize
        token = _summarising.set(self._conversation)
        self._conversation.lock.release()
        started = time.perf_counter()
        try:
            return threads.resolve(self._summarize(messages))
        finally:
            preparation.waited += time.perf_counter() - started
            self._conversation.lock.acquire()
            _summarising.reset(token)


def _history(messages: Iterable[Any]) -> Sequence[Any]:
    if isinstance(messages, str | Mapping):
        raise TypeError("`messages` is the whole history, as a list")
    return messages if isinstance(messages, list) else list(messages)
