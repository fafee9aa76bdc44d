"""DSH's surface as a message format. Each message is one node, and `seq` is its event."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from token_optimizer.measure.models import is_claude
from token_optimizer.providers.blocks import read_content
from token_optimizer.values.messages import FRESH, Call, Media, Node, Tool

REPLIES_ARE_FIXED = True
FROM_HOST = "host"
"""The form of a message that DSH wrote in the user's role."""
_SPOKEN = ("user", "user-question-reply", "agent-message", "skill-invocation")
"""Sources that speak for the user. DSH writes the rest itself, and renews those it needs."""
_CHECKPOINTS = ("compact-checkpoint", "dsh-token-optimizer")


def read(message: Any) -> list[Node]:
    def blocks(kind: str) -> list[Any]:
        return [block for block in message["content"] if block["type"] == kind]

    role, content = message["role"], read_content(blocks("text"))
    others = (b for b in message["content"] if b["type"] not in ("text", "reasoning", "tool-call"))
    content["media"] = tuple(map(_media, others))
    if role == "tool":
        failed = bool(message.get("isError"))
        return [Node(role, call_id=message["toolCallId"], is_error=failed, settled=True, **content)]
    if role == "assistant":
        calls = tuple(Call(b["id"], b["name"], b["arguments"]) for b in blocks("tool-call"))
        reasoning = "".join(block["text"] for block in blocks("reasoning"))
        # Of the models that DSH can route to, only Claude signs its reasoning.
        signed = bool(reasoning) and is_claude(message.get("model"))
        return [Node(role, calls=calls, reasoning=reasoning, signed=signed, **content)]
    if message.get("head"):
        return [Node("system", **content)]
    if role == "user" and message.get("source") in _SPOKEN:
        return [Node(role, **content)]
    # Later system messages belong here too: DSH replaces a range whole, and then restates them.
    form = "checkpoint" if message.get("source") in _CHECKPOINTS else FROM_HOST
    return [Node("user", version=FRESH, form=form, **content)]


def write(message: Any, parts: Sequence[Node | None]) -> Any:
    """DSH lets a result's text change, and nothing of a reply."""
    node = parts[0]
    return {**message, "content": _content(node.text)} if node and node.role == "tool" else message


def note(text: str) -> Any:
    return {"role": "user", "content": _content(text)}


def tool(tool: Tool) -> Any:
    return dict(vars(tool))


def _content(text: str) -> list[Any]:
    return [{"type": "text", "text": text}]


def _media(block: Any) -> Media:
    data, attachment = json.dumps(block, sort_keys=True), block.get("attachment", {})
    if block["type"] != "image":
        return Media("other", data)
    size = (attachment["width"], attachment["height"]) if "width" in attachment else None
    return Media("image", data, size)
