"""One logged message, in any provider's spelling, as Chat Completions messages.

The conversion is one-way, for measuring only: cache markers and bookkeeping are dropped. Signatures
are kept, since their length tells how much reasoning is billed.
"""

import json
from collections import Counter
from typing import Any

from token_optimizer.providers import responses
from token_optimizer.replay.logs.recording import Json

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_BUILT_IN = ("local_shell_call", "shell_call", "apply_patch_call")
_CALLS = ("tool_use", "tool-call", "toolCall", "function_call", "custom_tool_call", *_BUILT_IN)
_OUTPUTS = tuple(f"{kind}_output" for kind in _CALLS[3:])
_SIGNED_THOUGHTS = ("thinking", "redacted_thinking")
_THOUGHTS = (*_SIGNED_THOUGHTS, "reasoning")
_SEALS = (
    "signature",
    "thinkingSignature",
    "data",
    "encrypted_content",
    "reasoningEncryptedContent",
)


def convert(logged: Json, left_out: Counter[str]) -> list[Json]:
    """A Chat Completions, Anthropic or DSH message, or an item of OpenAI's Responses API."""
    kind = logged.get("type")
    if kind in _CALLS:
        return [{"role": "assistant", "content": None, "tool_calls": [_call(logged)]}]
    if kind in _OUTPUTS:
        output, failed = logged.get("output"), logged.get("status") == "failed"
        if kind == "shell_call_output":
            output = "\n".join(node.text for node in responses.read(logged))
        return [_result(logged["call_id"], output, failed, left_out)]
    if kind == "reasoning" and (logged.get("encrypted_content") or not logged.get("content")):
        return [merge([_signed([logged])])]  # Only the provider can read it.
    if "role" not in logged and isinstance(kind, str):
        left_out["items of other kinds"] += kind not in _THOUGHTS
        return []
    role = _string(logged["role"], "role").lower()
    if role == "tool":
        call_id = logged["toolCallId" if "toolCallId" in logged else "tool_call_id"]
        failed = logged.get("is_error") or logged.get("isError")
        return [_result(call_id, logged.get("content"), failed, left_out)]
    if role not in _ROLES:
        raise ValueError(f"unknown role {role[:40]!r}")
    blocks = _blocks(logged.get("content"))
    if role == "assistant":
        return [_assistant(logged, blocks, left_out)]
    results = [
        _result(block["tool_use_id"], block.get("content"), block.get("is_error"), left_out)
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    content = _content([b for b in blocks if b.get("type") != "tool_result"], left_out)
    if results and not content:
        return results
    return [*results, {"role": _ROLES[role], "content": content}]


def merge(pieces: list[Json]) -> Json:
    """One assistant message from the pieces in which a reply was logged."""
    merged: Json = {"role": "assistant", "content": None}
    for key in ("content", "reasoning_content"):
        if texts := [piece[key] for piece in pieces if piece.get(key)]:
            merged[key] = "\n".join(texts)
    if calls := [call for piece in pieces for call in piece.get("tool_calls", [])]:
        merged["tool_calls"] = calls
    signed = [block for piece in pieces for block in piece.get("thinking_blocks") or ()]
    return merged | _signed(signed) if signed else merged


def _signed(blocks: list[Json]) -> Json:
    sealed = "".join(str(block.get(key) or "") for block in blocks for key in _SEALS)
    return {"thinking_blocks": [{"type": "redacted_thinking", "data": sealed}]}


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    """A call, with its arguments as the JSON text that Chat Completions carries."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False, separators=(",", ":"))
    function = {"name": _string(name, "a tool's name"), "arguments": arguments}
    return {"id": _string(call_id, "a call's id"), "type": "function", "function": function}


def tool_definitions(tools: Any) -> list[Json]:
    """Tool definitions in the Chat Completions form. A provider's built-in tools have none."""
    definitions = []
    for tool in tools or []:
        source = tool.get("function") or tool
        if "name" in source:
            function = {
                "name": _string(source["name"], "a tool's name"),
                "description": source.get("description") or "",
                "parameters": source.get("parameters") or source.get("input_schema") or {},
            }
            definitions.append({"type": "function", "function": function})
    return definitions


def _assistant(logged: Json, blocks: list[Json], left_out: Counter[str]) -> Json:
    words = [b for b in blocks if b.get("type") not in _CALLS + _THOUGHTS]
    texts = [b for b in words if "text" in b]
    left_out["content of other kinds"] += len(words) - len(texts)
    calls = [b for b in blocks if b.get("type") in _CALLS] + list(logged.get("tool_calls") or [])
    thoughts = [b.get("thinking") or b.get("text") for b in blocks if b.get("type") in _THOUGHTS]
    said: Json = {
        "content": _content(texts, left_out),
        "tool_calls": [_call(call) for call in calls],
    }
    thoughts.append(logged.get("reasoning_content"))
    signed = [b for b in blocks if b.get("type") in _SIGNED_THOUGHTS]
    said["thinking_blocks"] = [*(logged.get("thinking_blocks") or ()), *signed]
    return merge([said, *({"reasoning_content": thought} for thought in thoughts)])


def _call(logged: Json) -> Json:
    call_id = logged.get("call_id") or logged["id"]
    if logged.get("type") in _BUILT_IN:
        [call] = responses.read({**logged, "call_id": call_id})[0].calls
        return tool_call(call_id, call.name.removeprefix("local_"), call.arguments)
    source = logged.get("function") or logged.get("custom") or logged
    arguments = source.get("arguments", source.get("input"))
    if "arguments" not in source and isinstance(arguments, str):  # A free-form tool.
        arguments = {"input": arguments}
    return tool_call(call_id, source["name"], arguments)


def _result(call_id: Any, output: Any, failed: Any, left_out: Counter[str]) -> Json:
    parts = isinstance(output, list) and all(isinstance(p, dict) and "type" in p for p in output)
    if not (parts or output is None or isinstance(output, str)):
        output = json.dumps(output, ensure_ascii=False)  # A tool's value, logged unserialised.
    message = {
        "role": "tool",
        "tool_call_id": _string(call_id, "a result's call id"),
        "content": _content(_blocks(output), left_out),
    }
    return {**message, "is_error": True} if failed else message


def _blocks(content: Any) -> list[Json]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    blocks = [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]
    if not all(isinstance(block, dict) for block in blocks):
        raise ValueError("content is neither text nor a list of parts")
    return blocks


def _content(blocks: list[Json], left_out: Counter[str]) -> str | list[Json]:
    """Plain text, unless there are images."""
    parts = [part for block in blocks if (part := _part(block))]
    left_out["content of other kinds"] += len(blocks) - len(parts)
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def _part(block: Json) -> Json | None:
    if "text" in block:
        return {"type": "text", "text": _string(block["text"] or "", "text")}
    if block.get("type") not in ("image", "image_url", "input_image"):
        return None
    match block.get("image_url") or block.get("source") or block:
        case str(url) | {"url": str(url)}:
            pass
        case {"media_type": str(media_type), "data": str(data)} | {
            "mimeType": str(media_type),
            "data": str(data),
        }:
            url = f"data:{media_type};base64,{data}"
        case _:  # Kept outside the log.
            return None
    return {"type": "image_url", "image_url": {"url": url}}


def _string(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} is not a string")
    return value
