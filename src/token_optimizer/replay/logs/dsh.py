"""DeepSeek Harness's session logs: events that append to, or replace, what the model sees."""

from collections.abc import Iterable, Iterator
from typing import Any

from token_optimizer.replay.logs.messages import convert, tool_definitions
from token_optimizer.replay.logs.recording import (
    Draft,
    Json,
    Reply,
    billed,
    count,
    optional_text,
    seconds,
)
from token_optimizer.values import Usage


def recognises(record: Any) -> bool:
    """Whether `record` is the header or an event of a DSH log."""
    match record:
        case {"type": "session", "createdAt": _} | {"type": str(), "seq": int(), "data": dict()}:
            return True
    return False


def read(records: Iterable[Json]) -> Iterator[Draft]:
    """A draft for each stretch between summaries. Pruned results stay as the tool gave them."""
    draft = Draft("dsh")
    surface = _Surface()
    inherited = False
    for event in records:
        _note_request(draft, event)
        # A fork's log opens with a copy of its parent's, whose requests are the parent's to replay.
        match event:
            case {"type": "session", "isSeeded": True}:
                inherited = True
            case {"type": "session/end-seed", "data": {"inherited": True}}:
                inherited = False
                draft.carry_over()
            case {"type": "compaction/summary"} if not inherited:
                draft.other_replies.append(_reply(event))
        operation = event.get("surfaceOp")
        if not operation:
            continue
        data = event["data"]
        messages = convert(data.get("message", data), draft.left_out)
        if operation == "append":
            surface.append(event["seq"], messages)
            draft.add(messages, None if inherited else _reply(event))
            continue
        surface.replace(operation["startSeq"], operation["endSeq"], event["seq"], messages)
        if event["type"] == "tool/result":
            draft.left_out["rewrites of results"] += 1
        else:
            yield draft
            draft = draft.continued()
            draft.add(surface.messages())
    yield draft


def _reply(event: Json) -> Reply:
    keys = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
    usage = Usage(*(count(event["data"].get("usage"), key) for key in keys))
    return Reply(billed(usage), seconds(event.get("time")))


def _note_request(draft: Draft, event: Json) -> None:
    match event:
        case {"type": "request/header", "data": {"header": dict(header)}}:
            draft.tools = tool_definitions(header.get("tools"))
        case {"type": "request/context", "data": dict(context)}:
            draft.provider = optional_text(context.get("provider"))
            draft.model = optional_text(context.get("model"))
            draft.context_window = count(context, "contextWindow") or None


class _Surface:
    """What the model sees. A replacement takes the old position, so it is not sorted by seq."""

    def __init__(self) -> None:
        self._slots: list[list[Json]] = []
        self._positions: dict[int, int] = {}

    def append(self, seq: int, messages: list[Json]) -> None:
        self._positions[seq] = len(self._slots)
        self._slots.append(messages)

    def replace(self, start_seq: int, end_seq: int, seq: int, messages: list[Json]) -> None:
        start, end = self._positions.get(start_seq), self._positions.get(end_seq)
        if start is None or end is None or start > end:
            raise ValueError("it replaces messages that are not in the log")
        self._slots[start : end + 1] = [messages]
        if start < end:
            self._positions = {
                old: position if position < start else position - (end - start)
                for old, position in self._positions.items()
                if not start <= position <= end
            }
        self._positions[seq] = start

    def messages(self) -> list[Json]:
        return [message for slot in self._slots for message in slot]
