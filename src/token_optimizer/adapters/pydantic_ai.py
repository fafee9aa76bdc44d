"""Pydantic AI: `Agent(..., capabilities=[TokenOptimizer()])`."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from token_optimizer import adapters
from token_optimizer.measure.images import image_size
from token_optimizer.measure.models import is_claude
from token_optimizer.providers.anthropic import NO_REPLY
from token_optimizer.providers.blocks import as_text
from token_optimizer.providers.usage import split_total
from token_optimizer.sessions import threads
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.values import Call, Media, Node, Summary, SummaryRequest, Tool, Usage
from token_optimizer.values.messages import WORDS

with adapters.needs_extra("pydantic-ai"):
    from pydantic_ai import FunctionToolset, RetryModelRequest, RunContext, _instrumentation
    from pydantic_ai import Tool as FunctionTool
    from pydantic_ai import messages as ai
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ModelFallback
    from pydantic_ai.models import (
        Model,
        ModelRequestContext,
        ModelRequestParameters,
        StreamedResponse,
        infer_model,
    )
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.usage import RequestUsage

_NOTE_TIME = datetime.fromtimestamp(0, UTC)
"""A fixed timestamp, as a note is made anew for each request and must be the same each time."""


class TokenOptimizer(AbstractCapability[Any]):
    """A capability that optimizes an agent's requests.

    Each `conversation_id` is a session. The run's own history keeps the originals.
    """

    def __init__(self, host: Host | None = None, *, context_window: int | None = None) -> None:
        self._sessions = adapters.Sessions(_FORMAT, host, context_window)
        self._conversation: str | None = None
        self._tools = self._sessions.tools_of(None)
        self._serving: _Optimized | None = None
        self._attempt: ModelRequestContext | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost", wrapped_by=[ModelFallback])

    async def for_run(self, ctx: RunContext[Any]) -> TokenOptimizer:
        run = copy.copy(self)
        run._conversation = ctx.conversation_id
        run._tools = await threads.run(self._sessions.tools_of, ctx.conversation_id)
        return run

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(tool) for tool in self._tools])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._attempt = request_context
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        if self._conversation:
            self._serving = _Optimized(model, self._sessions, self._conversation, self._attempt)
        return self._serving

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ai.ModelResponse:
        # Here and not in the model, because this hook also sees an error that opens a stream.
        if self._serving and adapters.is_overflow(error) and await self._serving.shrink():
            raise RetryModelRequest
        raise error

    def _tool(self, tool: Tool) -> FunctionTool[Any]:
        async def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
            session = self._sessions.open(str(ctx.conversation_id))
            return await session.acall_tool(tool.name, arguments)

        definition = tool.name, tool.description, tool.parameters
        return FunctionTool.from_schema(run, *definition, takes_ctx=True, strict=False)


class _Optimized(WrapperModel):
    """The model for one attempt. It sees the messages as every other capability left them."""

    def __init__(
        self,
        wrapped: Model,
        sessions: adapters.Sessions,
        conversation: str,
        attempt: ModelRequestContext | None,
    ) -> None:
        super().__init__(wrapped)
        self._attempt = attempt
        self._open = partial(sessions.open, conversation)
        self._history: list[ai.ModelMessage] = []

    async def request(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ai.ModelResponse:
        rest = self._with_caching(model_settings), model_request_parameters
        response = await self.wrapped.request(await self._prepare(messages, *rest), *rest)
        await self._session.arecord_usage(_usage(response.usage))
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        rest = self._with_caching(model_settings), model_request_parameters
        request = await self._prepare(messages, *rest)
        async with self.wrapped.request_stream(request, *rest, run_context) as stream:
            yield stream
        await self._session.arecord_usage(_usage(stream.get().usage))

    async def count_tokens(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        rest = self._with_caching(model_settings), model_request_parameters
        return await self.wrapped.count_tokens(await self._prepare(messages, *rest), *rest)

    async def shrink(self) -> bool:
        """Cut the refused request. The next attempt replays the cut."""
        return bool(self._history and await self._session.arecover_overflow(self._history))

    def _with_caching(self, settings: ModelSettings | None) -> ModelSettings | None:
        """Turn on Claude's cache, which is off unless asked for, if the user has not set it."""
        given = {**(self.settings or {}), **(settings or {})}
        if not is_claude(self.model_name) or any("cache" in key for key in given):
            return settings
        return {**(settings or {}), "cache": True}

    async def _prepare(
        self,
        messages: list[ai.ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> list[ai.ModelMessage]:
        merged: dict[str, Any] = {**(self.settings or {}), **(settings or {})}
        self._history = messages
        open_session = partial(
            self._open,
            self.context_window,
            merged.get("max_tokens"),
            provider=self.system,
            model=self.model_name,
            summarize=partial(self._summarize, merged, parameters),
        )
        self._session: Session = await threads.run(open_session)
        tools = [
            (tool.name, tool.description, tool.parameters_json_schema)
            for tool in (*parameters.function_tools, *parameters.output_tools)
        ]
        system = "\n\n".join(part.content for part in parameters.instruction_parts or ())
        sent = await self._session.aprepare(messages, tools, system)
        if self._attempt:
            _trace(self._attempt, sent)
        return sent

    async def _summarize(
        self, settings: dict[str, Any], parameters: ModelRequestParameters, request: SummaryRequest
    ) -> Summary:
        model = self.wrapped
        if other := adapters.other_model(request, self._session):
            model, settings = infer_model(other), {}
        limit = adapters.summary_limit(request, settings.get("anthropic_thinking"))
        settings = {**settings, "max_tokens": limit}
        if settings.get("tool_choice"):
            settings["tool_choice"] = "auto"
        # The output tools stay, for the cache's sake, but plain text has to be allowed.
        parameters = replace(parameters, allow_text_output=True)
        if parameters.output_mode == "native":
            parameters = replace(parameters, output_mode="text", output_object=None)
        reply = await model.request(list(request), cast(ModelSettings, settings), parameters)
        called, cut_off = bool(reply.tool_calls), reply.finish_reason == "length"
        return adapters.summary(
            reply.text or "", _usage(reply.usage), called=called, cut_off=cut_off
        )


class _Format:
    """A response is one node, and a request has a node for each of its parts."""

    def read(self, message: ai.ModelMessage) -> list[Node]:
        if isinstance(message, ai.ModelResponse):
            return [_reply(message)]
        return [_part(part) for part in message.parts] or [Node("system")]

    def write(self, message: ai.ModelMessage, parts: Sequence[Node | None]) -> ai.ModelMessage:
        if isinstance(message, ai.ModelResponse):
            said = [part for part in message.parts if not _is_claude_thinking(part, message)]
            if parts[0] and parts[0].form == WORDS:
                said = [ai.TextPart(parts[0].text)]
            return replace(message, parts=said or [ai.TextPart(NO_REPLY)])
        kept = [
            _with_text(part, node) if node.edited and node.role == "tool" else part
            for part, node in zip(message.parts, parts, strict=False)
            if node
        ]
        return replace(message, parts=kept)

    def note(self, text: str) -> ai.ModelMessage:
        return ai.ModelRequest([ai.UserPromptPart(text, timestamp=_NOTE_TIME)])

    def tool(self, tool: Tool) -> Tool:
        return tool


_FORMAT = _Format()


def _with_text(part: Any, node: Node) -> Any:
    files = part.files if node.media else []
    return replace(part, content=[node.text, *files] if files else node.text)


def _part(part: ai.ModelRequestPart) -> Node:
    if isinstance(part, ai.ToolReturnPart):
        media = [_media(file) for file in part.files]
        if part.tool_kind:  # The framework reads these back, so their shape has to stay.
            media.append(Media("structured", part.tool_kind))
        text = part.model_response_str(wrap_if_error=False)
        failed = part.outcome != "success"
        return Node("tool", text, call_id=part.tool_call_id, is_error=failed, media=tuple(media))
    if isinstance(part, ai.UserPromptPart):
        items = [part.content] if isinstance(part.content, str) else part.content
        items = [item.content if isinstance(item, ai.TextContent) else item for item in items]
        files = (item for item in items if not isinstance(item, str | ai.CachePoint))
        text = "".join(item for item in items if isinstance(item, str))
        return Node("user", text, media=tuple(map(_media, files)))
    # Whatever else the framework keeps in the history stays where it is.
    content = getattr(part, "content", None)
    return Node("system", content if isinstance(content, str) else "")


def _reply(message: ai.ModelResponse) -> Node:
    parts = message.parts
    thinking = [part for part in parts if isinstance(part, ai.ThinkingPart)]
    started = {part.tool_call_id for part in parts if isinstance(part, ai.NativeToolCallPart)}
    hosted = [part for part in parts if isinstance(part, ai.NativeToolReturnPart)]
    media = [Media("other", part.model_response_str()) for part in hosted]
    media += [_media(part.content) for part in parts if isinstance(part, ai.FilePart)]
    compactions = (part for part in parts if isinstance(part, ai.CompactionPart))
    media += [
        Media("compaction", part.content or part.encrypted_content or "") for part in compactions
    ]
    return Node(
        "assistant",
        "" if message.text == NO_REPLY else message.text or "",
        calls=tuple(
            Call(call.tool_call_id, call.tool_name, as_text(call.args or ""))
            for call in message.tool_calls
        ),
        media=tuple(media),
        reasoning="".join(part.content for part in thinking),
        signed=any(
            _is_claude_thinking(part, message) or str(part.id).startswith("rs_")
            for part in thinking
        ),
        sealed="".join(p.signature or "" for p in thinking if _is_claude_thinking(p, message)),
        joined=any(part.tool_call_id not in started for part in hosted),
    )


def _is_claude_thinking(part: ai.ModelResponsePart, message: ai.ModelResponse) -> bool:
    """Whether a part is Claude's thinking, the only signed reasoning that we remove.

    Other providers want theirs back whatever has changed before it.
    """
    if not (isinstance(part, ai.ThinkingPart) and part.signature):
        return False
    return part.provider_name == "anthropic" or is_claude(message.model_name)


def _media(file: Any) -> Media:
    if isinstance(file, ai.BinaryContent):
        data = file.base64
        return Media("image", data, image_size(data)) if file.is_image else Media("other", data)
    kind = "image" if isinstance(file, ai.ImageUrl) else "other"
    return Media(cast(Any, kind), str(getattr(file, "url", None) or getattr(file, "file_id", "")))


def _trace(attempt: ModelRequestContext, sent: list[ai.ModelMessage]) -> None:
    """Have the request's span show what is sent. Pydantic AI has no public way to say so."""
    capture = getattr(_instrumentation, "capture_model_request_span_context", None)
    given, attempt.messages = attempt.messages, sent
    try:
        if capture:
            capture(attempt)
    finally:
        attempt.messages = given


def _usage(usage: RequestUsage) -> Usage | None:
    cached = usage.cache_read_tokens, usage.cache_write_tokens
    long = usage.details.get("ephemeral_1h_input_tokens", 0)
    billed = split_total(usage.input_tokens, *cached, usage.output_tokens, long)
    return billed if usage.input_tokens else None
