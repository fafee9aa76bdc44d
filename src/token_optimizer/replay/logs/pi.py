"""pi's sessions: a tree of entries, each naming its parent. The last one ends the live branch."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from token_optimizer.replay.logs.messages import convert
from token_optimizer.replay.logs.recording import (
    Draft,
    Entry,
    Json,
    Reply,
    billed,
    count,
    optional_text,
    seconds,
)
from token_optimizer.values import Usage

_UNSENT = ("error", "aborted")
"""The stop reasons of the replies that pi leaves out of later requests."""


def recognises(record: Any) -> bool:
    """Whether `record` is the header of a pi session."""
    match record:
        case {"type": "session", "id": str(), "timestamp": str(), "cwd": _}:
            return True
    return False


def read(records: Iterable[Json]) -> Iterator[Draft]:
    """A draft for each stretch of the live branch between compactions."""
    entries = [record for record in records if record.get("type") != "session"]
    live, draft = _live_branch(entries), Draft("pi")
    starts: dict[object, int] = {}
    for number, entry in enumerate(entries):
        reply, logged = _reply(entry), entry.get("message") or {}
        is_said = logged.get("role") == "assistant" and logged.get("stopReason") not in _UNSENT
        if reply.usage and not (number in live and is_said):
            draft.other_replies.append(reply)
        if number not in live:
            draft.left_out["rewound replies"] += is_said
            continue
        if entry["type"] == "compaction":
            first = starts.get(entry.get("firstKeptEntryId"), len(draft.entries))
            kept, shift = draft.entries[first:], first - 1
            yield draft
            draft = draft.continued()
            draft.add([{"role": "user", "content": entry["summary"]}])
            draft.entries += (Entry(each.message) for each in kept)
            starts = {id: start - shift for id, start in starts.items() if start >= first}
            continue
        starts[entry.get("id")] = len(draft.entries)
        if is_said:
            draft.model, draft.provider = reply.model, optional_text(logged.get("provider"))
        if is_said or logged.get("role") != "assistant":
            draft.add(_messages(entry, draft.left_out), reply)
    yield draft


def _live_branch(entries: list[Json]) -> set[int]:
    """The indexes of the entries on the live branch. pi's first format had no tree."""
    numbers = {entry.get("id"): number for number, entry in enumerate(entries)}
    live, number = set[int](), len(entries) - 1
    while number >= 0 and number not in live:
        live.add(number)
        parent = entries[number].get("parentId", "")
        number = -1 if parent is None else numbers.get(parent, number - 1)
    return live


def _reply(entry: Json) -> Reply:
    logged = entry.get("message") or entry
    keys = ("input", "cacheRead", "cacheWrite", "output", "cacheWrite1h")
    uncached, read, written, output, long = (count(logged.get("usage"), key) for key in keys)
    usage = billed(Usage(uncached, read, max(0, written - long), output, long))
    time = seconds(logged.get("timestamp"))
    id = f"{entry.get('id')} {time}" if time else None
    return Reply(usage, time, optional_text(logged.get("model")), id)


def _messages(entry: Json, left_out: Counter[str]) -> list[Json]:
    match entry.get("message") or entry:
        case {"role": "toolResult"} as result:
            return convert({**result, "role": "tool"}, left_out)
        case {"role": "assistant" | "user"} as message:
            return convert(message, left_out)
        case {"role": "bashExecution"} as run if not run.get("excludeFromContext"):
            return [{"role": "user", "content": f"{run['command']}\n{run['output']}"}]
        case {"role": "custom" | "hookMessage"} | {"type": "custom_message"} as message:
            return convert({"role": "user", "content": message["content"]}, left_out)
        case {"type": "branch_summary", "summary": str(summary)}:
            return [{"role": "user", "content": summary}]
    return []
