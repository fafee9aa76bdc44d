"""The OpenAI Agents SDK: `agent = optimize(Agent(...))`.

The SDK's input filter can neither add a tool nor see an error, so the model is wrapped. Which model
that is depends on the run's configuration, which no hook is shown. So the runner's own look-up is
wrapped in turn, once `optimize` is called, and changes nothing for an agent without our tools.
"""

from __future__ import annotations

import inspect
import weakref
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar, cast

from token_optimizer import adapters
from token_optimizer.errors import LogError
from token_optimizer.providers import responses
from token_optimizer.providers.blocks import as_mapping
from token_optimizer.providers.usage import read_usage
from token_optimizer.sessions import threads
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.values.messages import FRESH, Call, Node, Summary, SummaryRequest, Tool
from token_optimizer.values.results import ToolResult

with adapters.needs_extra("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        Handoff,
        ItemHelpers,
        ModelResponse,
        ModelSettings,
        MultiProvider,
        RunConfig,
    )
    from agents.models.fake_id import FAKE_RESPONSES_ID
    from agents.models.interface import Model, ModelProvider
    from agents.run_internal import run_loop
    from agents.run_internal.run_loop import get_model as _runners_model
    from agents.tool_context import ToolContext

A = TypeVar("A", bound=Agent[Any])
STAMP = "token_optimizer_session"
"""The key in an item's `provider_data` that names its session. Providers never get it."""

_STAMPED = (
    "message",
    "function_call",
    "custom_tool_call",
    "shell_call",
    "apply_patch_call",
    "computer_call",
)
_PARAMETERS = list(inspect.signature(Model.get_response).parameters)[1:]
_CACHE_KEY = "prompt_cache_key"
_OPENING = ("response.created", "response.queued", "response.in_progress")
_REMEMBERED_REPLIES = 1024

_callers: dict[int, Session] = {}
"""The session of each call that a model has made, by the `id` of its item while that lives."""


def optimize(agent: A, host: Host | None = None, *, context_window: int | None = None) -> A:
    """Optimize `agent` and those that it hands off to, in place, and return it."""
    if not isinstance(agent, Agent):
        raise TypeError(f"`optimize` takes an Agent, not {type(agent).__name__}")
    run_loop.get_model = _get_model
    _install(agent, _Sessions(host, context_window))
    return agent


class _Sessions(adapters.Sessions):
    def __init__(self, host: Host | None, context_window: int | None) -> None:
        super().__init__(_FORMAT, host, context_window)
        self.last_calls: OrderedDict[str, dict[str, Call]] = OrderedDict()
        """Each session's last calls. With a history on the server, results come without calls."""


class _Tool(FunctionTool):
    """One of our tools. They also mark an agent as optimized, so the two never come apart."""

    def __init__(self, tool: Tool, sessions: _Sessions) -> None:
        definition = tool.name, tool.description, tool.parameters
        super().__init__(*definition, self._run, strict_json_schema=False)
        self.sessions = sessions

    async def _run(self, context: ToolContext[Any], arguments: str) -> str:
        if session := _callers.get(id(context.tool_call)):
            return await session.acall_tool(self.name, arguments)
        return "Error: nothing has been archived in this run. Carry on without this tool."


def _sessions_of(agent: Agent[Any]) -> _Sessions | None:
    return next((tool.sessions for tool in agent.tools if isinstance(tool, _Tool)), None)


def _install(agent: Agent[Any], sessions: _Sessions) -> None:
    if _sessions_of(agent):
        return
    agent.tools = [*agent.tools, *(_Tool(tool, sessions) for tool in sessions.every_tool.values())]
    for handoff in agent.handoffs:
        reference = handoff._agent_ref if isinstance(handoff, Handoff) else None
        if isinstance(target := reference() if reference else handoff, Agent):
            _install(target, sessions)


def _get_model(agent: Agent[Any], run_config: RunConfig) -> Model:
    model, sessions = _runners_model(agent, run_config), _sessions_of(agent)
    return _Optimized(model, sessions, run_config.model_provider) if sessions else model


class _Optimized(Model):
    """The model that the runner chose for one turn."""

    def __init__(self, wrapped: Model, sessions: _Sessions, provider: ModelProvider) -> None:
        self.wrapped, self.sessions, self.provider = wrapped, sessions, provider

    model = property(attrgetter("wrapped.model"))
    close = property(attrgetter("wrapped.close"))
    get_default_model_settings = property(attrgetter("wrapped.get_default_model_settings"))
    get_retry_advice = property(attrgetter("wrapped.get_retry_advice"))
    get_live_input_mode = property(attrgetter("wrapped.get_live_input_mode"))
    _cleanup_on_run_end = property(attrgetter("wrapped._cleanup_on_run_end"))
    _get_request_settings = property(attrgetter("wrapped._get_request_settings"))

    def _supports_default_prompt_cache_key(self) -> bool:
        """Ask the runner for a cache key, a model's only way to learn the SDK's session."""
        return True

    async def get_response(self, *positional: Any, **named: Any) -> ModelResponse:
        turn = await threads.run(_Turn, self, positional, named)
        items = await turn.prepare()
        while True:
            try:
                response = await self.wrapped.get_response(**{**turn.request, "input": items})
            except Exception as error:
                if not (items := await turn.shrink(error)):
                    raise
            else:
                await turn.finish(response.output, response.response_id, response.usage)
                return response

    async def stream_response(self, *positional: Any, **named: Any) -> AsyncIterator[Any]:
        turn = await threads.run(_Turn, self, positional, named)
        items, output, began = await turn.prepare(), [], False
        while True:
            events = self.wrapped.stream_response(**{**turn.request, "input": items})
            try:
                async with aclosing(cast(AsyncGenerator[Any, None], events)) as stream:
                    async for event in stream:
                        # The Responses API opens the stream before it refuses the request.
                        if not began and (items := await turn.shrink(_failure(event))):
                            break
                        began = began or event.type not in _OPENING
                        if event.type == "response.output_item.done":
                            output.append(event.item)
                        elif event.type == "response.completed":
                            reply = event.response
                            await turn.finish(reply.output or output, reply.id, reply.usage)
                        yield event
                    else:
                        return
            except Exception as error:
                if began or not (items := await turn.shrink(error)):
                    raise


def _failure(event: Any) -> Exception | None:
    if event.type == "response.failed":
        return Exception(event.response.error)
    return Exception(event) if event.type in ("error", "response.error") else None


def _with_caching(model: Model, settings: ModelSettings) -> ModelSettings:
    """Turn on Claude's cache, which is off unless asked for. The SDK reaches it by LiteLLM."""
    given = settings.extra_args or {}
    is_litellm = any(each.__name__ == "LitellmModel" for each in type(model).__mro__)
    if not is_litellm or any(key.startswith("cache_control") for key in given):
        return settings
    points = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
    return replace(settings, extra_args={**given, "cache_control_injection_points": points})


class _Turn:
    """One request of the runner's, in the session that it belongs to."""

    def __init__(self, owner: _Optimized, positional: Sequence[Any], named: dict[str, Any]) -> None:
        self._owner = owner
        self.request = request = dict(zip(_PARAMETERS, positional, strict=False)) | named
        self._items = request["input"]
        if isinstance(self._items, str):
            self._items = ItemHelpers.input_to_new_input_list(self._items)
        self._held = bool(request.get("conversation_id") or request.get("previous_response_id"))
        self._named = request.get("conversation_id") or self._sdk_session()
        name = getattr(owner.wrapped, "model", None)
        self.session = owner.sessions.open(
            self._named or self._earlier_session() or adapters.new_id(),
            reserved=request["model_settings"].max_tokens,
            model=name if isinstance(name, str) else None,
            summarize=self._summarize,
        )
        theirs = (tool for tool in request["tools"] if not isinstance(tool, _Tool))
        request["tools"] = [*theirs, *(_Tool(tool, owner.sessions) for tool in self.session.tools)]
        if self.session.agent.traits.cache == "anthropic":
            request["model_settings"] = _with_caching(owner.wrapped, request["model_settings"])

    async def prepare(self) -> list[Any]:
        if self._held:
            return await threads.run(lambda: [self._new_item(item) for item in self._items])
        tools = [
            (tool.name, getattr(tool, "description", ""), getattr(tool, "params_json_schema", ""))
            for tool in self.request["tools"]
        ]
        return await self.session.aprepare(self._items, tools, self.request["system_instructions"])

    async def shrink(self, error: Exception | None) -> list[Any]:
        """Fewer items to try again with, or none if the error has to stand."""
        if self._held or error is None or not adapters.is_overflow(error):
            return []
        return await self.session.arecover_overflow(self._items) or []

    async def finish(self, output: Sequence[Any], reply_id: str | None, usage: Any) -> None:
        """Leave the marks by which the tool and the next request find this session."""
        session, last_calls = self.session, self._owner.sessions.last_calls
        for item in output:
            if item.type == "function_call":
                _callers[id(item)] = session
                weakref.finalize(item, _callers.pop, id(item), None)
            if item.type in _STAMPED and not (self._named or self._held):
                item.provider_data = {
                    **(getattr(item, "provider_data", None) or {}),
                    STAMP: session.id,
                }
        last_calls.pop(session.id, None)
        nodes = (node for item in output for node in responses.read(item))
        last_calls[session.id] = {call.id: call for node in nodes for call in node.calls}
        if len(last_calls) > _REMEMBERED_REPLIES:
            last_calls.popitem(last=False)
        await threads.run(self._record, reply_id, usage)

    def _record(self, reply_id: str | None, usage: Any) -> None:
        if reply_id and reply_id != FAKE_RESPONSES_ID:
            self.session.record_reply(reply_id)
        if usage and usage.input_tokens:
            self.session.record_usage(usage)

    def _sdk_session(self) -> str | None:
        """The session id from the runner's cache key, if the key was made from an SDK `Session`.

        The key is removed from the request unless the wrapped model supports it.
        """
        settings = self.request["model_settings"]
        extra = dict(settings.extra_args or {})
        if not str(key := extra.pop(_CACHE_KEY, "")).startswith("agents-sdk:"):
            return None
        if not getattr(self._owner.wrapped, "_supports_default_prompt_cache_key", bool)():
            self.request["model_settings"] = replace(settings, extra_args=extra or None)
        return str(key) if key.startswith("agents-sdk:session:") else None

    def _earlier_session(self) -> str | None:
        if previous := self.request.get("previous_response_id"):
            with suppress(LogError):  # The session will tell the user.
                return self._owner.sessions.host.log.session_of_reply(previous)
        marks = (as_mapping(item).get("provider_data") or {} for item in reversed(self._items))
        return next((mark[STAMP] for mark in marks if STAMP in mark), None)

    def _new_item(self, item: Any) -> Any:
        """Reduce an item for a history on the server. One whose call is unknown stays whole."""
        calls, parts = (
            self._owner.sessions.last_calls.get(self.session.id, {}),
            responses.read(item),
        )
        for at, node in enumerate(parts):
            if (call := calls.get(node.call_id)) and not node.settled:
                result = ToolResult.of(replace(node, call=call))
                if (text := self.session.post_execute(result)) != node.text:
                    parts[at] = replace(node, text=text, version=FRESH)
        return responses.write(item, parts) if any(node.edited for node in parts) else item

    async def _summarize(self, wanted: SummaryRequest) -> Summary:
        model, settings = self._owner.wrapped, self.request["model_settings"]
        if other := adapters.other_model(wanted, self.session):
            provider = self._owner.provider
            routes = isinstance(provider, MultiProvider)  # No other knows a provider's prefix.
            model = provider.get_model(other.replace(":", "/", 1) if routes else wanted.model)
            settings = type(settings)()
        settings = replace(settings, max_tokens=wanted.max_tokens, tool_choice=None)
        changes = {"input": list(wanted), "model_settings": settings, "output_schema": None}
        reply = await model.get_response(**self.request | changes)
        nodes = [node for item in reply.output for node in responses.read(item)]
        usage = read_usage(reply.usage) if reply.usage.input_tokens else None
        called = any(node.calls for node in nodes)
        return adapters.summary("".join(node.text for node in nodes), usage, called=called)


class _Format:
    """Responses items, in which the SDK also carries other providers' reasoning."""

    read, note = staticmethod(responses.read), staticmethod(responses.note)

    def write(self, message: Any, parts: Sequence[Node | None]) -> Any:
        item = as_mapping(message)
        origin = dict(item.get("provider_data") or {})
        if item.get("type") == "reasoning" and origin.pop("thinking_blocks", None):
            return {**item, "content": None, "encrypted_content": None, "provider_data": origin}
        return responses.write(message, parts)

    def tool(self, tool: Tool) -> Tool:
        return tool


_FORMAT = _Format()
