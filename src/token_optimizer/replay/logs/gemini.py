"""Gemini CLI's chats: one JSON document, or lines that add, replace and remove messages."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from token_optimizer.providers.usage import split_total
from token_optimizer.replay.logs.messages import tool_call
from token_optimizer.replay.logs.recording import (
    Draft,
    Json,
    Reply,
    billed,
    count,
    optional_text,
    seconds,
)


def recognises(record: Any) -> bool:
    """Whether `record` is a chat of Gemini CLI, or its first line."""
    return isinstance(record, dict) and record.keys() >= {"sessionId", "projectHash"}


def read(records: Iterable[Json]) -> Iterator[Draft]:
    """A draft for each stretch between the moments at which messages are removed.

    The stretches share replies, and each is replayed in the first that holds it.
    """
    messages: dict[str, Json] = {}
    replayed: set[str] = set()
    for record in records:
        listed = (record.get("$set") or record).get("messages")
        if (gone := _removed(record, listed, messages)) & messages.keys():
            yield _draft(messages, replayed)
            messages = {id: each for id, each in messages.items() if id not in gone}
        for message in listed or [record] * ("id" in record):
            messages[message["id"]] = messages.get(message["id"], {}) | message
    yield _draft(messages, replayed)


def _removed(record: Json, listed: list[Json] | None, messages: dict[str, Json]) -> set[str]:
    if (first := record.get("$rewindTo")) is not None:
        ids = list(messages)
        return set(ids[ids.index(first) if first in ids else 0 :])
    if listed is not None:
        return messages.keys() - {each["id"] for each in listed}
    return set((record.get("$patch") or {}).get("removeIds") or ())


def _draft(messages: dict[str, Json], replayed: set[str]) -> Draft:
    draft = Draft("gemini-cli", provider="google")
    for id, logged in messages.items():
        text = _text(logged.get("content"))
        if logged["type"] == "user" and text:
            draft.add([{"role": "user", "content": text}])
        elif logged["type"] == "gemini":
            draft.model = optional_text(logged.get("model")) or draft.model
            made = logged.get("toolCalls") or []
            calls = [tool_call(call["id"], call["name"], call.get("args")) for call in made]
            said = {"role": "assistant", "content": text or None, "tool_calls": calls}
            was_asked = id not in replayed and (logged.get("tokens") or logged.get("model"))
            draft.add([said, *map(_result, made)], _reply(logged) if was_asked else None)
    replayed.update(messages)
    return draft


def _reply(logged: Json) -> Reply:
    keys = ("input", "tool", "cached", "output", "thoughts")
    prompt, tool, read, output, thoughts = (count(logged.get("tokens"), key) for key in keys)
    usage = billed(split_total(prompt + tool, read, 0, output + thoughts))
    time, model = seconds(logged.get("timestamp")), optional_text(logged.get("model"))
    return Reply(usage, time, model, logged["id"])


def _result(call: Json) -> Json:
    texts = []
    for part in _parts(call.get("result")):
        response = (part.get("functionResponse") or {}).get("response") or {}
        text = response.get("output", response.get("error", response or part.get("text", "")))
        texts.append(text if isinstance(text, str) else json.dumps(text, ensure_ascii=False))
    result = {"role": "tool", "tool_call_id": call["id"], "content": "\n".join(filter(None, texts))}
    return {**result, "is_error": True} if call.get("status") == "error" else result


def _text(content: Any) -> str:
    return "".join(part.get("text") or "" for part in _parts(content) if not part.get("thought"))


def _parts(content: Any) -> list[Json]:
    items = content if isinstance(content, list) else [content or ""]
    return [{"text": item} if isinstance(item, str) else item for item in items]
