"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from token_optimizer.formats.blocks import (
    as_mapping,
    as_text,
    blocks_of,
    read_content,
    write_content,
)
from token_optimizer.values.messages import Call, Node, Tool

THINKING = ("thinking", "redacted_thinking")
NO_REPLY = "(no reply)"
"""Stands in a reply that held only thinking, since the API refuses empty content."""


def read(message: Any) -> list[Node]:
    fields = as_mapping(message)
    role, blocks = fields["role"], blocks_of(fields.get("content"))
    if "tool_calls" in fields:
        raise ValueError("it is a Chat Completions message")
    if role == "assistant":
        return [_reply(blocks)]
    if role not in ("user", "system"):
        raise ValueError("its role is not one of user, assistant, system")
    results = [_result(block) for block in blocks if _is_result(block)]
    rest = [block for block in blocks if not _is_result(block)]
    return [*results, Node(role, **read_content(rest))] if rest or not results else results


def write(message: Any, parts: Sequence[Node | None]) -> Any:
    fields = as_mapping(message)
    blocks = blocks_of(fields["content"])
    if fields["role"] == "assistant":
        kept = [block for block in blocks if block.get("type") not in THINKING]
        return {**fields, "content": kept or blocks_of(NO_REPLY)}
    kept, results = [], iter(parts)
    for block in blocks:
        node = next(results) if _is_result(block) else parts[-1]
        if node and node.role == "tool" and node.edited:
            kept.append({**block, "content": write_content(block.get("content"), node)})
        elif node:
            kept.append(block)
    return {**fields, "content": kept}


def note(text: str) -> Any:
    return {"role": "user", "content": text}


def tool(tool: Tool) -> Any:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def arrange(messages: Sequence[Any]) -> list[Any]:
    """A system message is accepted only right before a reply, so it lets user messages past."""
    arranged: list[Any] = []
    waiting: list[Any] = []
    for message in messages:
        role = message["role"] if isinstance(message, dict | Mapping) else message.role
        if role == "assistant":
            arranged += waiting
            waiting = []
        (waiting if role == "system" else arranged).append(message)
    return arranged + waiting


def is_nested(block: Mapping[str, Any]) -> bool:
    """Whether a program on the server made this call, and not the model."""
    return bool(as_mapping(block.get("caller") or {}).get("type", "direct") != "direct")


def continues(blocks: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a reply carries on with a server tool that an earlier reply started."""
    started = {block.get("id") for block in blocks}
    return any(
        owner and owner not in started
        for block in blocks
        for owner in (
            block.get("tool_use_id"),
            as_mapping(block.get("caller") or {}).get("tool_id"),
        )
    )


def _is_result(block: Mapping[str, Any]) -> bool:
    return bool(block.get("type") == "tool_result")


def _result(block: Mapping[str, Any]) -> Node:
    content = read_content(block.get("content"))
    failed = bool(block.get("is_error"))
    return Node("tool", call_id=str(block["tool_use_id"]), is_error=failed, **content)


def _reply(blocks: Sequence[Mapping[str, Any]]) -> Node:
    thinking = [block for block in blocks if block.get("type") in THINKING]
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    content = read_content(
        [each for each in blocks if each.get("type") not in (*THINKING, "tool_use")]
    )
    return Node(
        "assistant",
        "" if content["text"] == NO_REPLY else content["text"],
        calls=tuple(
            Call(str(call["id"]), str(call["name"]), as_text(call["input"]), is_nested(call))
            for call in calls
        ),
        media=content["media"],
        reasoning="".join(block.get("thinking") or "" for block in thinking),
        signed=bool(thinking),
        joined=continues(blocks),
    )
