"""The three APIs on the wire: what a request says, and a reply as a body or as a stream."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

CACHED, WRITTEN, OUTPUT = 7, 3, 5
"""The tokens that every reply reports as read from the cache, written to it, and generated."""


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """Of (tool, arguments)."""
    cut_off: bool = False


class Seen(NamedTuple):
    """One request, in terms common to the three APIs."""

    body: dict
    system: str
    tools: list
    messages: list
    results: list
    said: list
    """The texts of the user's messages."""
    max_tokens: int | None

    @property
    def size(self):
        return len(json.dumps(self.messages))


def text_of(content):
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def see(api, body):
    messages = body.get("messages") or body["input"]
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    def texts(*roles):
        return [text_of(each["content"]) for each in messages if each.get("role") in roles]

    lists = (each["content"] for each in messages if isinstance(each.get("content"), list))
    results = texts("tool") + [text_of(each["output"]) for each in messages if "output" in each]
    results += [text_of(b["content"]) for some in lists for b in some if b["type"] == "tool_result"]
    system = text_of(body.get("system") or body.get("instructions") or "")
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return Seen(
        body,
        system + "".join(texts("system", "developer")),
        [tool.get("function", tool)["name"] for tool in body.get("tools", ())],
        messages,
        results,
        list(filter(None, texts("user"))),
        next((body[key] for key in limits if body.get(key)), None),
    )


def chat(reply, name, tokens):
    calls = [
        {
            "id": f"call_{name}_{at}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        for at, (tool, arguments) in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None}
    message |= {"tool_calls": calls} if calls else {}
    finish = "length" if reply.cut_off else "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": tokens,
        "completion_tokens": reply.cut_off or OUTPUT,
        "total_tokens": tokens + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    head = {"id": f"chatcmpl_{name}", "object": "chat.completion", "created": 1}
    return {**head, "choices": choices, "usage": usage}


def chat_events(body):
    choice = body["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{**c, "index": at} for at, c in enumerate(delta["tool_calls"])]
    chunk = {**body, "object": "chat.completion.chunk", "usage": None}
    yield {**chunk, "choices": [{"index": 0, "delta": delta}]}
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield {**chunk, "choices": [last]}
    yield {**chunk, "choices": [], "usage": body["usage"]}


def responses(reply, name, tokens):
    output = [{"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": "x"}]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{name}", "role": "assistant"}
        output.append({**message, "status": "completed", "content": content})
    for at, (tool, arguments) in enumerate(reply.calls):
        ids = {"id": f"fc_{name}_{at}", "call_id": f"call_{name}_{at}", "status": "completed"}
        output.append(
            {"type": "function_call", **ids, "name": tool, "arguments": json.dumps(arguments)}
        )
    return {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": tokens,
            "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
            "output_tokens": OUTPUT,
            "output_tokens_details": {"reasoning_tokens": 1},
            "total_tokens": tokens + OUTPUT,
        },
    }


def responses_events(body):
    opening = {**body, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    if error := body.get("error"):
        yield {"type": "error", **error, "param": "input", "error": error}
        return
    for at, item in enumerate(body["output"]):
        where = {"output_index": at, "item_id": item["id"]}
        blank = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield {"type": "response.output_item.added", **where, "item": item | blank}
        if item["type"] == "message":
            where["content_index"], part = 0, item["content"][0]
            yield {"type": "response.content_part.added", **where, "part": part | {"text": ""}}
            yield {"type": "response.output_text.delta", **where, "delta": part["text"]}
            yield {"type": "response.output_text.done", **where, "text": part["text"]}
        elif item["type"] == "function_call":
            delta = item["arguments"]
            yield {"type": "response.function_call_arguments.delta", **where, "delta": delta}
        yield {"type": "response.output_item.done", **where, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def anthropic(reply, name, tokens, signature, redacted):
    thinking = {"type": "thinking", "thinking": "Let me think.", "signature": signature}
    content = [{"type": "redacted_thinking", "data": signature} if redacted else thinking]
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": f"call_{name}_{at}", "name": tool, "input": arguments}
        for at, (tool, arguments) in enumerate(reply.calls)
    ]
    return {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn",
        "usage": {
            "input_tokens": tokens - CACHED - WRITTEN,
            "cache_read_input_tokens": CACHED,
            "cache_creation_input_tokens": WRITTEN,
            "cache_creation": {
                "ephemeral_5m_input_tokens": WRITTEN,
                "ephemeral_1h_input_tokens": 0,
            },
            "output_tokens": OUTPUT,
        },
    }


def anthropic_events(body):
    yield {"type": "message_start", "message": {**body, "content": [], "stop_reason": None}}
    for index, block in enumerate(body["content"]):
        streamed = [key for key in ("text", "thinking", "signature", "input") if key in block]
        blank = {key: type(block[key])() for key in streamed}
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for key in streamed:
            delta = {"type": f"{key}_delta", key: block[key]}
            if key == "input":
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block[key])}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {key: count for key, count in body["usage"].items() if key != "cache_creation"}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


EVENTS = {"chat": chat_events, "responses": responses_events, "anthropic": anthropic_events}
