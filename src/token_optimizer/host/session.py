"""One conversation, as its caller uses it."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from token_optimizer.errors import CompactionError
from token_optimizer.formats.usage import read_usage
from token_optimizer.host import accounts, figures, threads
from token_optimizer.host.request import Request
from token_optimizer.host.state import State
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Call, Node, SummaryRequest, Tool, spill_id
from token_optimizer.values.results import ToolResult, is_retrieval
from token_optimizer.values.surface import Surface

Summarize = Callable[[SummaryRequest], Any]
"""Returns the summary's text, its text and usage, or a `Summary`. It may be async."""

_summarising: ContextVar[State | None] = ContextVar("summarising", default=None)


class Session:
    """Made by `Host.session`. Safe to share between threads; cheap to ask for again.

    Each method that starts with `a` is the one without it, run off the event loop.
    """

    def __init__(self, state: State, agent: Agent, summarize: Summarize | None) -> None:
        self.agent = agent
        self._state, self._summarize = state, summarize

    @property
    def id(self) -> str:
        return self.agent.id

    @property
    def tools(self) -> list[Any]:
        """The tool definitions to add to each request. They never change within a session."""
        define = self._state.conversation.format.tool
        return [define(Tool(**tool)) for tool in copy.deepcopy(self._state.journal.header["tools"])]

    @property
    def surface(self) -> Surface:
        """The nodes of the last request, for a host that makes the edits itself. Read only."""
        return self._state.conversation.surface

    def handles(self, name: str) -> bool:
        """Whether `name` is one of `tools`, also under a prefix, and so is for `call_tool`."""
        return self._own_name(name) is not None

    def prepare(self, messages: Iterable[Any], tools: Any = None, system: Any = None) -> list[Any]:
        """The messages to send, given the whole history. `messages` are never changed.

        Pass the request's `tools`, and its `system` if that is no message, to have them counted.
        """
        if _summarising.get() is self._state:
            return list(messages)  # The summary request is already prepared.
        with self._state.turn, self._state.lock:
            self._state.preamble = system, tools
            request = self._request(messages)

            def work() -> list[Any]:
                request.follow()
                if self.agent.settings["compaction"]:
                    request.carry_out("agent_pressure")
                return request.send()

            return self._state.durably(self.agent, work, request.unreduced)

    def recover_overflow(self, messages: Iterable[Any]) -> list[Any] | None:
        """After a context-length error: a smaller request, or None if the error must stand."""
        if _summarising.get() is self._state or not self.agent.settings["compaction"]:
            return None
        with self._state.turn, self._state.lock:
            request = self._request(messages)

            def work() -> list[Any] | None:
                request.follow()
                self.agent.log.record("request/refused")
                before = len(request.applied)
                request.carry_out("agent_overflow")
                return request.send() if len(request.applied) > before else None

            return self._state.durably(self.agent, work, lambda: None)

    def compact(self, messages: Iterable[Any]) -> list[Any]:
        """Compact now, and return the messages to send. Raises `CompactionError` if that fails."""
        state, log = self._state, self.agent.log
        if _summarising.get() is state:
            raise CompactionError("busy", "this session is already being compacted")
        if not (
            self.agent.settings["compaction"] and state.context.hook.agent_compact.get_hookimpls()
        ):
            raise CompactionError("unavailable", "compaction is turned off")

        def work() -> list[Any]:
            request.follow()
            before = log.last("compaction/end"), log.last("failure"), len(request.applied)
            request.carry_out("agent_compact")
            state.commit(self.agent)
            if len(request.applied) == before[2]:
                if (end := log.last("compaction/end")) and end is not before[0]:
                    raise CompactionError("summary", f"no usable summary: {end.data.get('error')}")
                if (failure := log.last("failure")) and failure is not before[1]:
                    raise CompactionError("persistence", failure.data["errorMessage"])
            return request.render()

        def refuse() -> list[Any]:
            raise CompactionError("persistence", "the session log cannot be written")

        with state.turn, state.lock:
            request = self._request(messages)
            return state.durably(self.agent, work, refuse)

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        """Run one of `tools` for the model. Its mistakes come back as text, not as exceptions."""
        if (own := self._own_name(name)) is None:
            names = ", ".join(tool["name"] for tool in self._state.journal.header["tools"])
            return f"Error: there is no tool named {name!r}. This plugin offers: {names}."
        if not isinstance(arguments, Mapping):
            arguments = Call("", name, str(arguments)).parsed
        with self._recording():
            reply = self._state.context.ask(
                self.agent, "tools_execute", agent=self.agent, name=own, arguments=arguments
            )
        return f"Error: {name} is not working now. Carry on without it." if reply is None else reply

    def record_usage(self, usage: Any) -> None:
        """Note what the provider billed for the last request: its usage object, or a `Usage`."""
        if usage is not None and _summarising.get() is not self._state:
            billed = read_usage(usage)
            with self._recording():
                self.agent.log.record("usage", **accounts.usage(self.agent, billed))

    def follow(self, messages: Sequence[Any]) -> None:
        """Take in the history between requests, so that `post_execute` sees the model's reply."""
        state, agent = self._state, self.agent
        with state.turn, state.lock:
            state.durably(agent, lambda: state.follow(agent, messages), lambda: None)

    def record_reply(self, id: str) -> None:
        """Note a reply's id, by which a history that the provider holds finds this session."""
        with self._recording():
            self.agent.log.record("reply", id=id)

    def post_execute(self, result: ToolResult) -> str:
        """The text that the model should see of one new result. `prepare` will agree with it."""
        if result.nested:
            return result.text
        state, agent = self._state, self.agent

        def shown(reduce: bool = True) -> str:
            node = Node("tool", result.text, call_id=result.call_id, is_error=result.is_error)
            node = state.conversation.history.name(replace(node, blocks=result.blocks), agent)
            if result.host_limit and len(result.text) > result.host_limit:
                node = replace(node, baseline=node.baseline * result.host_limit // len(result.text))
            if not result.call_id:
                call = json.dumps([result.tool, dict(result.arguments)], default=str)
                node = replace(node, key=f"{node.key}.{spill_id(call)[-8:]}")
            rewrite = None if node.edited else state.first_form(agent, node, result, reduce)
            return result.text if rewrite is None or rewrite.text is None else rewrite.text

        with state.turn, state.lock:
            return state.durably(agent, shown, lambda: shown(reduce=False))

    def dispatch_log(self, result: ToolResult) -> str:
        """The text to log of a result that a program received whole."""
        with self._recording():
            decision = self._state.context.ask_each(
                self.agent, "tools_ptc_dispatch_log", agent=self.agent, result=result
            )
        return result.text if decision is None or decision.content is None else decision.content

    def projection(self) -> dict[str, Any]:
        """Savings, context and cache figures. Other plugins' projections are under their keys."""
        with self._recording():
            pass
        return figures.view(self._state.journal.projections, self._state.journal.figures)

    async def aprepare(
        self, messages: Iterable[Any], tools: Any = None, system: Any = None
    ) -> list[Any]:
        return await threads.run(self.prepare, list(messages), tools, system)

    async def arecover_overflow(self, messages: Iterable[Any]) -> list[Any] | None:
        return await threads.run(self.recover_overflow, list(messages))

    async def acompact(self, messages: Iterable[Any]) -> list[Any]:
        return await threads.run(self.compact, list(messages))

    async def acall_tool(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        return await threads.run(self.call_tool, name, arguments)

    async def arecord_usage(self, usage: Any) -> None:
        await threads.run(self.record_usage, usage)

    async def apost_execute(self, result: ToolResult) -> str:
        return await threads.run(self.post_execute, result)

    def _own_name(self, name: str) -> str | None:
        names = [tool["name"] for tool in self._state.journal.header["tools"]]
        prefixed = (each for each in names if is_retrieval(each) and name.endswith(each))
        return name if name in names else next(prefixed, None)

    def _request(self, messages: Iterable[Any]) -> Request:
        if isinstance(messages, str | Mapping):
            raise TypeError("`messages` is the whole history, as a list")
        history: Sequence[Any] = messages if isinstance(messages, list) else list(messages)
        return Request(self._state, self.agent, history, self._summarize and self._ask_summary)

    def _ask_summary(self, messages: SummaryRequest) -> Any:
        assert self._summarize
        token = _summarising.set(self._state)
        self._state.lock.release()
        try:
            return threads.resolve(self._summarize(messages))
        finally:
            self._state.lock.acquire()
            _summarising.reset(token)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Hold the session while events are recorded, then store them."""
        with self._state.lock:
            yield
            self._state.flush(self.agent)
