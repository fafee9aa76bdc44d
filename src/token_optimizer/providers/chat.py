"""OpenAI Chat Completions, which DeepSeek and most other providers also speak."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from token_optimizer.providers.blocks import (
    as_mapping,
    as_text,
    blocks_of,
    read_content,
    sealed_in,
    write_content,
)
from token_optimizer.providers.breakpoints import lifetimes, marked, openai_options, seconds_of
from token_optimizer.providers.format import ReplyPart
from token_optimizer.values import Call, Node, Prompt, Tool
from token_optimizer.values.messages import WORDS, Role

PATH = "/chat/completions"
FIELD = "messages"
_NOT_WORDS = ("tool_calls", "function_call", "reasoning", "reasoning_details")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


def read_body(body: Mapping[str, Any]) -> Prompt:
    """Read a body, with Claude's `cache_control` and `thinking`, which gateways accept here."""
    options = openai_options(body)
    if closing := body.get("cache_control"):
        options["closing_breakpoint"] = seconds_of(closing)
    return Prompt(
        body[FIELD],
        tools=body.get("tools"),
        model=body.get("model"),
        max_output_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
        head_breakpoints=lifetimes(body.get("tools")),
        starts_turn_thinking="budget_tokens" in (body.get("thinking") or {}),
        **options,
    )


def read_reply(event: Mapping[str, Any]) -> ReplyPart:
    calls = []
    for choice in event.get("choices") or ():
        message = choice.get("delta") or choice.get("message") or {}
        for position, call in enumerate(message.get("tool_calls") or ()):
            which, function = call.get("index", position), call.get("function") or {}
            calls.append((which, function.get("name") or "", function.get("arguments") or ""))
    return ReplyPart(event.get("usage"), calls)


def with_breakpoint(message: Any, marker: Mapping[str, Any]) -> Any | None:
    fields = as_mapping(message)
    blocks = None if fields.get("tool_calls") else marked(blocks_of(fields.get("content")), marker)
    return blocks and {**fields, "content": blocks}


def read(message: Any) -> list[Node]:
    fields = as_mapping(message)
    if "role" not in fields and "type" in fields:
        raise ValueError('it is a Responses item; pass format="responses"')
    if isinstance(blocks := fields.get("content"), list) and any(
        block.get("type") in ("tool_use", "tool_result") for block in blocks_of(blocks)
    ):
        raise ValueError('it has Anthropic\'s blocks; pass format="anthropic"')
    if fields["role"] not in _ROLES:
        raise ValueError(f"its role is not one of {', '.join(_ROLES)}")
    role, content = _ROLES[fields["role"]], read_content(fields.get("content"))
    if isinstance(blocks, list) or "cache_control" in fields:
        content["breakpoints"] = lifetimes([fields])
    if role == "tool":
        call_id = fields["name"] if fields["role"] == "function" else fields["tool_call_id"]
        return [Node(role, call_id=str(call_id), is_error=bool(fields.get("is_error")), **content)]
    calls = [as_mapping(call) for call in fields.get("tool_calls") or ()]
    if legacy := fields.get("function_call"):
        calls.append({"id": as_mapping(legacy)["name"], "function": legacy})
    reasoning = str(fields.get("reasoning_content") or "")
    if signed := bool(names := _signed_fields(fields)):
        content["sealed"] = sealed_in(fields[names[0]])
    calls_made = tuple(map(_call, calls))
    return [Node(role, calls=calls_made, reasoning=reasoning, signed=signed, **content)]


def write(message: Any, parts: Sequence[Node | None]) -> Any:
    fields, node = dict(as_mapping(message)), parts[0]
    if node and node.role == "tool":
        fields["content"] = write_content(fields.get("content"), node)
    else:
        for name in _signed_fields(fields):
            fields.pop(name, None)
    if node and node.form == WORDS:
        fields = {key: value for key, value in fields.items() if key not in _NOT_WORDS}
        if "reasoning_content" in fields:  # DeepSeek refuses a reply that lacks the field.
            fields["reasoning_content"] = ""
    return fields


def note(text: str) -> Any:
    return {"role": "user", "content": text}


def tool(tool: Tool) -> Any:
    return {"type": "function", "function": dict(vars(tool))}


def _call(call: Mapping[str, Any]) -> Call:
    body = as_mapping(call.get("custom") or call["function"])
    arguments = body.get("arguments", body.get("input")) or ""
    return Call(str(call["id"]), str(body["name"]), as_text(arguments))


def _signed_fields(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """The fields in which a gateway carries Claude's signed reasoning: LiteLLM's, OpenRouter's."""
    if fields.get("thinking_blocks"):
        return ("thinking_blocks",)
    for detail in fields.get("reasoning_details") or ():
        if str(as_mapping(detail).get("format")).startswith("anthropic"):
            return "reasoning_details", "reasoning"
    return ()
