"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from token_optimizer.providers.blocks import (
    as_mapping,
    as_text,
    blocks_of,
    only_text,
    read_content,
    sealed_in,
    write_content,
)
from token_optimizer.providers.breakpoints import lifetimes, marked, seconds_of
from token_optimizer.providers.format import ReplyPart
from token_optimizer.values import Call, Node, Prompt, Tool
from token_optimizer.values.messages import WORDS

PATH = "/messages"
FIELD = "messages"
THINKING = ("thinking", "redacted_thinking")
NO_REPLY = "(no reply)"
"""Stands in a reply that held only thinking, since the API refuses empty content."""


def read_body(body: Mapping[str, Any]) -> Prompt:
    closing = body.get("cache_control")
    return Prompt(
        body[FIELD],
        body.get("system"),
        body.get("tools"),
        model=body.get("model"),
        max_output_tokens=body.get("max_tokens"),
        head_breakpoints=lifetimes(body.get("tools")) + lifetimes(body.get("system")),
        closing_breakpoint=seconds_of(closing) if closing else None,
        starts_turn_thinking=(body.get("thinking") or {}).get("type") == "enabled",
        is_side=bool(body.get("compaction")),
        is_partial=bool(body.get("thread")),
    )


def read_reply(event: Mapping[str, Any]) -> ReplyPart:
    index, block = event.get("index"), event.get("content_block") or {}
    if piece := (event.get("delta") or {}).get("partial_json"):
        return ReplyPart(calls=[(index, "", piece)])
    whole = event.get("message") or event
    blocks = [(index, block)] if block else enumerate(whole.get("content") or ())
    calls = [
        (at, each["name"], as_text(each.get("input") or ""))
        for at, each in blocks
        if each.get("type") == "tool_use"
    ]
    return ReplyPart(whole.get("usage"), calls, event.get("type") == "message_stop")


def takes_closing_field(body: Mapping[str, Any]) -> bool:
    """Whether a marker may stand in the body itself. Bedrock takes one only on a block."""
    return "anthropic_version" not in body


def with_breakpoint(message: Any, marker: Mapping[str, Any]) -> Any | None:
    fields = as_mapping(message)
    blocks = marked(blocks_of(fields["content"]), marker) if "cache_control" in marker else None
    return blocks and {**fields, "content": blocks}


def read(message: Any) -> list[Node]:
    fields = as_mapping(message)
    role, blocks = fields["role"], blocks_of(fields.get("content"))
    if "tool_calls" in fields:
        raise ValueError("it is a Chat Completions message")
    if role not in ("user", "assistant", "system"):
        raise ValueError("its role is not one of user, assistant, system")
    if role == "assistant":
        nodes = [_reply(blocks)]
    else:
        nodes = [_result(block) for block in blocks if _is_result(block)]
        rest = [block for block in blocks if not _is_result(block)]
        nodes += [Node(role, **read_content(rest))] if rest or not nodes else []
    if found := lifetimes(blocks):
        nodes[-1] = replace(nodes[-1], breakpoints=found)
    return nodes


def write(message: Any, parts: Sequence[Node | None]) -> Any:
    fields = as_mapping(message)
    blocks = blocks_of(fields["content"])
    if fields["role"] == "assistant":
        kept = [block for block in blocks if block.get("type") not in THINKING]
        kept = only_text(kept) if parts[0] and parts[0].form == WORDS else kept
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
    """Move each system message to just before the next reply, where the API accepts it."""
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
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    content["is_running"] = block.get("status") == "running"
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
        sealed=sealed_in(thinking),
        joined=continues(blocks),
    )
