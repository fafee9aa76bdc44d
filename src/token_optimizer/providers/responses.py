"""OpenAI Responses: a flat list of items, in which one reply is several items in a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from token_optimizer.providers import chat
from token_optimizer.providers.blocks import (
    as_json,
    as_mapping,
    as_text,
    blocks_of,
    read_content,
    read_media,
    write_content,
)
from token_optimizer.providers.breakpoints import lifetimes, marked, openai_options
from token_optimizer.providers.format import ReplyPart
from token_optimizer.values import Call, Node, Prompt, Tool
from token_optimizer.values.messages import ALONE, WORDS

PATH = "/responses"
FIELD = "input"
_TEXT_OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_STANDING = ("compaction", "compaction_trigger", "configuration_update", "additional_tools")
"""Items that no summary can stand in for. Like system messages, they stay where they are."""
_VALID_WITHOUT_ID = (
    "message",
    "function_call",
    "custom_tool_call",
    "shell_call",
    "apply_patch_call",
)
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code")


def read_body(body: Mapping[str, Any]) -> Prompt:
    items = body.get(FIELD) or []
    items = [note(items)] if isinstance(items, str) else items
    return Prompt(
        items,
        body.get("instructions"),
        body.get("tools"),
        model=body.get("model"),
        max_output_tokens=body.get("max_output_tokens"),
        is_side=bool(items) and as_mapping(items[-1]).get("type") == "compaction_trigger",
        is_partial=bool(body.get("previous_response_id") or body.get("conversation")),
        **openai_options(body),
    )


def listed_tools(body: Mapping[str, Any]) -> Iterator[Any]:
    """The tools that the input declares. Codex withdraws some later, in a developer's message."""
    items, withdrawn = body.get(FIELD), set[str]()
    for item in map(as_mapping, reversed(items) if isinstance(items, list | tuple) else ()):
        if "tools" in item:
            yield from (
                t for t in item["tools"] or () if as_mapping(t).get("name") not in withdrawn
            )
        elif item.get("role") == "developer":
            heading, _, names = read_content(item.get("content"))["text"].partition("\n")
            if "no longer available" in heading:
                withdrawn.update(line.removeprefix("- ") for line in names.split("\n"))


def read_reply(event: Mapping[str, Any]) -> ReplyPart:
    whole, kind = event.get("response") or event, event.get("type")
    items = [event["item"]] if kind == "response.output_item.done" else event.get("output") or ()
    calls = [
        (item.get("call_id"), item["name"], as_text(item.get("arguments") or item.get("input")))
        for item in items
        if item.get("name")
    ]
    return ReplyPart(whole.get("usage"), calls, kind in _LAST_EVENTS)


def with_breakpoint(message: Any, marker: Mapping[str, Any]) -> Any | None:
    item = as_mapping(message)
    field = "output" if _kind(item) in _TEXT_OUTPUTS[:2] else "content"
    content = item.get(field) if item.get("role") != "assistant" else None
    if not content or "prompt_cache_breakpoint" not in marker or _kind(item) == "reasoning":
        return None
    content = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
    blocks = marked(blocks_of(content), marker)
    return blocks and {**item, field: blocks}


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
    needs = bool(item.get("id")) and kind not in _VALID_WITHOUT_ID
    node = Node("assistant", joined=joined, needs_reasoning=needs)
    if call_id:
        return [replace(node, calls=(_call(item, kind, call_id),))]
    return [replace(node, media=(read_media(item),))]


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
    # An item with an id is refused without the reasoning that led to it.
    if node and node.form in (WORDS, ALONE) and _kind(item) in _VALID_WITHOUT_ID:
        return {key: value for key, value in item.items() if key != "id"}
    return message  # The API itself leaves out reasoning that an edit has invalidated.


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
    """Read a reasoning item. One that only the server can read counts as signed."""
    blocks = blocks_of(item.get("content") or item.get("summary"))
    text = "".join(block.get("text") or "" for block in blocks)
    signed = bool(item.get("encrypted_content")) or str(item.get("id")).startswith("rs_")
    sealed = str(item.get("encrypted_content") or item.get("id") or "") * signed
    return Node("assistant", reasoning=text, signed=signed, sealed=sealed, only_reasoning=True)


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
        content: dict[str, Any] = read_content(output) | {"breakpoints": lifetimes(output)}
        return [Node("tool", call_id=call_id, is_error=failed, **content)]
    if kind == "shell_call_output" and output:
        hosted = bool(item.get("id"))  # The server ran it, so the model has read it already.
        streams = ([chunk.get("stdout"), chunk.get("stderr")] for chunk in map(as_mapping, output))
        texts = ("\n".join(filter(None, both)) for both in streams)
        return [Node("tool", text, call_id=call_id, settled=hosted) for text in texts]
    block = as_mapping(output) if kind == "computer_call_output" else item
    node = Node("tool", call_id=call_id, media=(read_media(block),), settled=True)
    return [replace(node, needs_reasoning=kind == "program_output")]
