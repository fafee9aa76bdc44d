"""LangChain: `create_agent(..., middleware=[TokenOptimizer()])`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from token_optimizer import adapters
from token_optimizer.measure.models import is_claude
from token_optimizer.providers import anthropic, breakpoints, chat
from token_optimizer.providers.blocks import (
    as_text,
    blocks_of,
    read_content,
    sealed_in,
    write_content,
)
from token_optimizer.providers.usage import split_total
from token_optimizer.sessions import threads
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session, Summarize
from token_optimizer.values import Call, Media, Node, Summary, SummaryRequest, Tool, Usage
from token_optimizer.values.messages import WORDS

with adapters.needs_extra("langchain"):
    from langchain.agents import structured_output as output
    from langchain.agents.factory import _supports_provider_strategy
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.chat_models import init_chat_model
    from langchain.tools import ToolRuntime
    from langchain_core.messages import (
        AIMessage,
        BaseMessage,
        HumanMessage,
        SystemMessage,
        ToolMessage,
    )
    from langchain_core.runnables import RunnableConfig, RunnableLambda
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
    from langgraph.constants import TAG_NOSTREAM

STAMP = "token_optimizer_session"
"""The key in a reply's `response_metadata` that names its session. Providers never get it."""

_QUIET: RunnableConfig = {"tags": [TAG_NOSTREAM], "run_name": "token-optimizer summary"}
_LIMIT_FIELDS = ("max_tokens", "max_output_tokens", "num_predict")
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded", "incomplete")
_MARKED_MESSAGES = 20
"""How far back Claude looks for a cached prefix, and so how far we look for the user's markers."""
_CACHE_WRITES = ("cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
_REASONING = (*anthropic.THINKING, "reasoning", "reasoning_content")
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call")


class TokenOptimizer(AgentMiddleware[Any, Any]):
    """Middleware that optimizes an agent's requests. List it last.

    Each thread is a session. The graph's state keeps the originals.
    """

    def __init__(self, host: Host | None = None, *, context_window: int | None = None) -> None:
        self._sessions = adapters.Sessions(_FORMAT, host, context_window)
        self._schemas: dict[str, Any] = {}
        self.tools = [self._tool(tool) for tool in self._sessions.every_tool.values()]

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        def ask(messages: list[Any]) -> ModelResponse:
            return handler(request.override(messages=messages))

        def summarize(wanted: SummaryRequest) -> Summary:
            def run(_: None) -> ModelResponse:
                return handler(_summary_request(request, wanted, session))

            return _summary(RunnableLambda(run).invoke(None, _QUIET))

        session = self._session(request, summarize)
        request = _with_caching(session, self._with_tools_of(session, request))
        response = adapters.send(session, ask, request.messages, *self._preamble(request))
        session.record_usage(_usage(response))
        return _stamped(response, session)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        async def ask(messages: list[Any]) -> ModelResponse:
            return await handler(request.override(messages=messages))

        async def summarize(wanted: SummaryRequest) -> Summary:
            async def run(_: None) -> ModelResponse:
                return await handler(_summary_request(request, wanted, session))

            return _summary(await RunnableLambda(run).ainvoke(None, _QUIET))

        session = await threads.run(self._session, request, summarize)
        request = _with_caching(session, self._with_tools_of(session, request))
        response = await adapters.asend(session, ask, request.messages, *self._preamble(request))
        await session.arecord_usage(_usage(response))
        return _stamped(response, session)

    def _session(self, request: ModelRequest, summarize: Summarize) -> Session:
        # The one description of a model that every integration gives.
        known: Mapping[str, Any] = getattr(request.model, "_get_ls_params", dict)()
        return self._sessions.open(
            _session_id(request.state.get("messages") or request.messages),
            (getattr(request.model, "profile", None) or {}).get("max_input_tokens"),
            request.model_settings.get("max_tokens") or known.get("ls_max_tokens"),
            provider=known.get("ls_provider"),
            model=known.get("ls_model_name"),
            summarize=summarize,
        )

    def _with_tools_of(self, session: Session, request: ModelRequest) -> ModelRequest:
        """The request with the tools that the session started with, and no others of ours."""
        known = self._sessions.every_tool
        # LangChain takes a tool that it cannot run, one of a plugin since removed, only as data.
        ours = [self._tool(t) if t.name in known else chat.tool(t) for t in session.tools]
        theirs = [tool for tool in request.tools if getattr(tool, "name", None) not in known]
        return request.override(tools=[*ours, *theirs])

    def _preamble(self, request: ModelRequest) -> tuple[list[Any], str | None]:
        """The tools and the system prompt, to be counted. A schema is slow to make, so is kept."""
        for tool in request.tools:
            if isinstance(tool, BaseTool) and tool.name not in self._schemas:
                self._schemas[tool.name] = convert_to_openai_tool(tool)
        tools = [self._schemas[t.name] if isinstance(t, BaseTool) else t for t in request.tools]
        return tools, request.system_prompt

    def _tool(self, tool: Tool) -> BaseTool:
        def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            session = self._sessions.open(_session_id(runtime.state["messages"]))
            return session.call_tool(tool.name, arguments)

        return StructuredTool(
            name=tool.name, description=tool.description, args_schema=tool.parameters, func=run
        )


def _session_id(messages: Sequence[BaseMessage]) -> str:
    """The thread, or else the session that the newest reply names, or else a new one.

    A sub-agent inherits its caller's thread but is a conversation of its own.
    """
    configured = get_config().get("configurable", {})
    thread = configured.get("thread_id")
    if thread is not None and "|" not in configured.get("checkpoint_ns", ""):
        return str(thread)
    prefix = "" if thread is None else f"{thread}/"
    stamps = (str(message.response_metadata.get(STAMP, "")) for message in reversed(messages))
    own = (stamp for stamp in stamps if stamp and stamp.startswith(prefix))
    return next(own, None) or prefix + adapters.new_id()


def _with_caching(session: Session, request: ModelRequest) -> ModelRequest:
    """Turn on Claude's cache, which is off unless asked for. `cache_control=None` opts out."""
    model, settings = request.model, request.model_settings
    is_anthropic = any(each.__name__ == "ChatAnthropic" for each in type(model).__mro__)
    if not (is_anthropic and session.agent.traits.cache == "anthropic"):
        return request
    if "cache_control" in {**settings, **getattr(model, "model_kwargs", {})}:
        return request
    messages = [request.system_message, *request.messages[-_MARKED_MESSAGES:]]
    if any(breakpoints.lifetimes(each.content) for each in messages if each):
        return request
    return request.override(model_settings=settings | breakpoints.marker(session.agent.traits, 0))


def _stamped(response: ModelResponse, session: Session) -> ModelResponse:
    stamp = {STAMP: session.id}
    result = [
        message.model_copy(update={"response_metadata": message.response_metadata | stamp})
        for message in response.result
    ]
    return replace(response, result=result)


def _summary_request(
    request: ModelRequest, wanted: SummaryRequest, session: Session
) -> ModelRequest:
    """The agent's own request, but free to answer in plain text and held to the summary's limit."""
    model, settings = request.model, request.model_settings
    if other := adapters.other_model(wanted, session):
        model, settings = init_chat_model(other), {}
    limit = adapters.summary_limit(wanted, getattr(model, "thinking", None))
    limits = {name: limit for name in _LIMIT_FIELDS if hasattr(model, name)}
    return request.override(
        model=model.model_copy(update=limits),
        model_settings={key: limits.get(key, value) for key, value in settings.items()},
        messages=list(wanted),
        tools=[*request.tools, *_output_tools(request)],
        tool_choice=None,
        response_format=None,
    )


def _output_tools(request: ModelRequest) -> list[dict[str, Any]]:
    """The tools that `response_format` adds. The cache and signed thinking depend on them."""
    strategy: Any = request.response_format
    if strategy is None or isinstance(strategy, output.ProviderStrategy):
        return []
    if not isinstance(strategy, output.ToolStrategy):
        if _supports_provider_strategy(request.model, tools=request.tools):
            return []
        is_wrapped = isinstance(strategy, output.AutoStrategy)
        strategy = output.ToolStrategy(strategy.schema if is_wrapped else strategy)
    bindings = map(output.OutputToolBinding.from_schema_spec, strategy.schema_specs)
    return [convert_to_openai_tool(binding.tool) for binding in bindings]


def _summary(response: ModelResponse) -> Summary:
    reply = response.result[0]
    cut_off = any(str(reply.response_metadata.get(key)).lower() in _CUT_OFF for key in _STOP_KEYS)
    called = bool(getattr(reply, "tool_calls", None))
    return adapters.summary(str(reply.text), _usage(response), called=called, cut_off=cut_off)


def _usage(response: ModelResponse) -> Usage | None:
    replies = (message for message in response.result if isinstance(message, AIMessage))
    if not (usage := next((reply.usage_metadata for reply in replies), None)):
        return None
    # Keys may start with a service tier, and Anthropic's writes are split by lifetime.
    details = cast(Mapping[str, int | None], usage.get("input_token_details") or {})
    read = sum(count or 0 for key, count in details.items() if key.endswith("cache_read"))
    written = sum(count or 0 for key, count in details.items() if key.endswith(_CACHE_WRITES))
    long = details.get(_CACHE_WRITES[-1]) or 0
    return split_total(usage["input_tokens"], read, written, usage["output_tokens"], long)


class _Format:
    """Each message is one node. Its content is in the provider's blocks or in LangChain's own."""

    def read(self, message: BaseMessage) -> list[Node]:
        if isinstance(message, AIMessage):
            return [_reply(message)]
        content = read_content(message.content)
        if not isinstance(message, ToolMessage):
            role = getattr(message, "role", None)
            is_system = isinstance(message, SystemMessage) or role in ("system", "developer")
            return [Node("system" if is_system else "user", **content)]
        if message.additional_kwargs.get("type") == "computer_call_output":
            content = {"media": content.get("media") or (Media("image", content["text"]),)}
            content["settled"] = True
        failed = message.status == "error"
        return [Node("tool", call_id=message.tool_call_id, is_error=failed, **content)]

    def write(self, message: BaseMessage, parts: Sequence[Node | None]) -> BaseMessage:
        if (node := parts[0]) and node.role == "tool":
            return message.model_copy(update={"content": write_content(message.content, node)})
        if node and node.form == WORDS:  # DeepSeek refuses a reply that lacks its reasoning field.
            kept = message.additional_kwargs.keys() & {"reasoning_content"}
            return AIMessage(
                node.text, name=message.name, additional_kwargs=dict.fromkeys(kept, "")
            )
        extras = {k: v for k, v in message.additional_kwargs.items() if k != "thinking_blocks"}
        content = message.content
        if isinstance(content, list):
            content = [each for each in content if not _is_claude_thinking(each, message)]
        if not (content or getattr(message, "tool_calls", None)):
            content = anthropic.NO_REPLY
        return message.model_copy(update={"content": content, "additional_kwargs": extras})

    def note(self, text: str) -> BaseMessage:
        return HumanMessage(text)

    def arrange(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Move user messages ahead of system ones, as LangChain requires for Claude.

        It refuses a system message that stands between two of the user's.
        """
        arranged: list[BaseMessage] = []
        for message in messages:
            at = len(arranged)
            while at and isinstance(message, HumanMessage) and arranged[at - 1].type == "system":
                at -= 1
            is_between = at and not isinstance(arranged[at - 1], AIMessage)
            arranged.insert(at if is_between else len(arranged), message)
        return arranged

    def tool(self, tool: Tool) -> Tool:
        return tool


_FORMAT = _Format()


def _reply(message: AIMessage) -> Node:
    blocks, extras = [*map(_native, blocks_of(message.content))], message.additional_kwargs
    reasoning = [block for block in blocks if block.get("type") in _REASONING]
    content = read_content([each for each in blocks if each.get("type") not in _REASONING + _CALLS])
    thoughts = (block.get("thinking") or block.get("reasoning") or "" for block in reasoning)
    nested = {each.get("call_id", each.get("id")) for each in blocks if anthropic.is_nested(each)}
    thinking = [*(extras.get("thinking_blocks") or ())]
    thinking += (block for block in reasoning if _is_claude_thinking(block, message))
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return Node(
        "assistant",
        "" if content["text"] == anthropic.NO_REPLY else content["text"],
        calls=tuple(
            Call(str(call["id"]), str(call["name"]), as_text(call["args"]), call["id"] in nested)
            for call in calls
        ),
        media=content["media"],
        reasoning=str(extras.get("reasoning_content") or "".join(thoughts)),
        signed=bool(thinking) or any(str(each.get("id")).startswith("rs_") for each in reasoning),
        sealed=sealed_in(each.get("extras") or each for each in thinking),
        joined=anthropic.continues(blocks),
    )


def _native(block: Mapping[str, Any]) -> Mapping[str, Any]:
    """Convert a LangChain standard block back to the fields of the provider's own block."""
    if block.get("type") == "non_standard":
        return cast(Mapping[str, Any], block["value"])
    if block.get("type") == "server_tool_result":
        return {**block, "tool_use_id": block.get("tool_call_id")}
    return {**block, "caller": block["extras"].get("caller")} if block.get("extras") else block


def _is_claude_thinking(block: str | Mapping[str, Any], message: BaseMessage) -> bool:
    """Whether a block is Claude's thinking, the only signed reasoning that we remove.

    Other providers want theirs back whatever has changed before it.
    """
    if isinstance(block, str) or (kind := _native(block).get("type")) not in _REASONING:
        return False
    about = message.response_metadata
    if not (provider := about.get("model_provider")):
        return kind in anthropic.THINKING
    return "anthropic" in provider or is_claude(about.get("model_name"))
