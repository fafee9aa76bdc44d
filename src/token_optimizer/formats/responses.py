"""OpenAI Responses: a flat list of items, in which one reply is several items in a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from token_optimizer.formats import chat
from token_optimizer.formats.blocks import (
    as_json,
    as_mapping,
    as_text,
    blocks_of,
    read_content,
    read_media,
    write_content,
)
from token_optimizer.values.messages import Call, Node, Tool

_TEXT_OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_STANDING = ("compaction", "compaction_trigger", "configuration_update", "additional_tools")
"""Items that no summary can stand in for. Like system messages, they stay where they are."""
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code")


def read(message: Any) -> list[Node]:
    item = as_mapping(message)
    kind = _kind(item)
    if item.get("tool_calls") or "tool_call_id" in item:
        raise ValueError("it is a Chat Completions message")
    if kind == "message":
        return chat.read(item)
    if kind == "reasoning":
        return [_reasoning(item)]
    if kind in _STANDING:
        return [Node("system", media=(read_media(item),), joined=True)]
    call_id = _call_id(item, kind)
    if call_id and kind.endswith(("_output", "_response")):
        return _results(item, kind, call_id)
    if kind == "function_call_output":  # The API takes one that answers no call.
        return [Node("user", **read_content(item["output"]))]
    # A reference may be to any item, and an approved call needs its approval.
    joined = kind == "item_reference" or _is_nested(item) or bool(item.get("approval_request_id"))
    if call_id:
        return [Node("assistant", calls=(_call(item, kind, call_id),), joined=joined)]
    return [Node("assistant", media=(read_media(item),), joined=joined)]


def write(message: Any, parts: Sequence[Node | None]) -> Any:
    item, node = as_mapping(message), parts[0]
    if _kind(item) == "shell_call_output":
        chunks = [
            {**as_mapping(chunk), "stdout": part.text, "stderr": ""} if part.edited else chunk
            for chunk, part in zip(item["output"], parts, strict=True)
            if part
        ]
        return {**item, "output": chunks}
    if node and node.role == "tool":
        return {**item, "output": write_content(item["output"], node)}
    # The API withholds stale reasoning by itself, and refuses the next item without it.
    return message


def note(text: str) -> Any:
    return {"role": "user", "content": text}


def tool(tool: Tool) -> Any:
    # Strict mode, the default here, would make every optional parameter a required one.
    return {"type": "function", **vars(tool), "strict": False}


def _kind(item: Mapping[str, Any]) -> str:
    return str(
        item.get("type") or ("item_reference" if set(item) - {"type"} == {"id"} else "message")
    )


def _call_id(item: Mapping[str, Any], kind: str) -> str:
    """What pairs a call with its output. Empty for a hosted tool, whose one item holds both."""
    if kind == "mcp_approval_response":
        return str(item["approval_request_id"])
    if kind in ("mcp_approval_request", "local_shell_call_output"):
        return str(item.get("call_id") or item["id"])
    if kind in ("function_call", "custom_tool_call"):
        return str(item["call_id"])
    return str(item.get("call_id") or "")


def _is_nested(item: Mapping[str, Any]) -> bool:
    return bool(as_mapping(item.get("caller") or {}).get("type") == "program")


def _reasoning(item: Mapping[str, Any]) -> Node:
    """Reasoning that only the server can read is bound to what came before it."""
    blocks = blocks_of(item.get("content") or item.get("summary"))
    text = "".join(block.get("text") or "" for block in blocks)
    signed = bool(item.get("encrypted_content")) or str(item.get("id")).startswith("rs_")
    return Node("assistant", reasoning=text, signed=signed)


def _call(item: Mapping[str, Any], kind: str, call_id: str) -> Call:
    arguments = next((item[key] for key in _ARGUMENTS if item.get(key) is not None), "")
    if kind == "shell_call":
        arguments = {"command": "\n".join(as_mapping(arguments)["commands"])}
    elif not isinstance(arguments, str):
        arguments = as_json(arguments)
    name = item.get("name") or kind.removesuffix("_call")
    return Call(call_id, str(name), as_text(arguments), _is_nested(item))


def _results(item: Mapping[str, Any], kind: str, call_id: str) -> list[Node]:
    output = item.get("output")
    if kind in _TEXT_OUTPUTS:
        failed = item.get("status") == "failed"
        return [Node("tool", call_id=call_id, is_error=failed, **read_content(output))]
    if kind == "shell_call_output" and output:
        hosted = bool(item.get("id"))  # The server ran it, so the model has read it already.
        streams = ([chunk.get("stdout"), chunk.get("stderr")] for chunk in map(as_mapping, output))
        texts = ("\n".join(filter(None, both)) for both in streams)
        return [Node("tool", text, call_id=call_id, settled=hosted) for text in texts]
    block = as_mapping(output) if kind == "computer_call_output" else item
    return [Node("tool", call_id=call_id, media=(read_media(block),), settled=True)]
