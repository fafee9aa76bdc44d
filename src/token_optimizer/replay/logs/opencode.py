"""OpenCode's sessions, from its database or as `opencode export` prints them."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from token_optimizer.replay.logs.messages import convert, merge, tool_call
from token_optimizer.replay.logs.recording import (
    Draft,
    Json,
    Reply,
    UnreadableLog,
    billed,
    count,
    optional_text,
    seconds,
)
from token_optimizer.values import Usage


class Database:
    """OpenCode's database, opened read-only. It yields each session in the form of an export."""

    unfinished = False

    def __init__(self, path: Path) -> None:
        self._uri = f"{path.resolve().as_uri()}?mode=ro"
        #: Stands in for a line: the number of the session that was read last.
        self.line = 1

    def __iter__(self) -> Iterator[Json]:
        try:
            with closing(sqlite3.connect(self._uri, uri=True)) as database:
                ids = database.execute("SELECT id FROM session ORDER BY time_created").fetchall()
                for self.line, id in enumerate(ids, 1):
                    yield {"info": {}, "messages": _messages(database, id)}
        except sqlite3.Error as error:
            raise UnreadableLog(f"not a readable database of OpenCode: {error}") from None


def _messages(database: sqlite3.Connection, session: tuple[str]) -> list[Json]:
    parts = defaultdict(list)
    query = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for message, data in database.execute(query, session):
        parts[message].append(json.loads(data))
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    rows = database.execute(query, session)
    return [{"info": json.loads(data), "parts": parts[id]} for id, data in rows]


def recognises(record: Any) -> bool:
    """Whether `record` is a session of OpenCode."""
    match record:
        case {"info": dict(), "messages": [{"info": dict(), "parts": list()}, *_]}:
            return True
    return False


def read(records: Iterable[Json]) -> Iterator[Draft]:
    """A draft for each stretch of each session between compactions."""
    for session in records:
        draft = Draft("opencode")
        for message in session["messages"]:
            info, parts = message["info"], message["parts"]
            words = [part for part in parts if part["type"] == "text" and not part.get("ignored")]
            if info["role"] == "user":
                draft.add(
                    convert({"role": "user", "content": words}, draft.left_out) if words else []
                )
            elif info.get("summary") is True:
                draft.other_replies.append(_reply(info, info))
                yield draft
                draft = draft.continued()
                draft.add(convert({"role": "user", "content": words}, draft.left_out))
            else:
                draft.model = optional_text(info.get("modelID"))
                draft.provider = optional_text(info.get("providerID"))
                for step in _steps(parts):
                    _add_step(draft, info, step)
        yield draft


def _steps(parts: list[Json]) -> list[list[Json]]:
    """Split a message's parts by request, as older versions log several in one message."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if part["type"] == "step-start" and steps[-1]:
            steps.append([])
        steps[-1].append(part)
    return steps


def _add_step(draft: Draft, info: Json, parts: list[Json]) -> None:
    pieces, results, finish = list[Json](), [], info
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                pieces.append({"content": text})
            case {"type": "reasoning"}:
                signed = [
                    each for each in (part.get("metadata") or {}).values() if isinstance(each, dict)
                ]
                pieces.append({"reasoning_content": part.get("text"), "thinking_blocks": signed})
            case {"type": "tool", "state": dict(state)}:
                call = tool_call(part["callID"], part["tool"], state.get("input"))
                pieces.append({"tool_calls": [call]})
                text, failed = state.get("output") or state.get("error") or "", "error" in state
                result = {"tool_call_id": call["id"], "content": text, "is_error": failed}
                results += convert({"role": "tool", **result}, draft.left_out)
            case {"type": "step-finish"}:
                finish = part
    draft.add([merge(pieces), *results], _reply(info, finish))


def _reply(info: Json, step: Json) -> Reply:
    """A step's `Reply`. Its id uses time and usage, as a fork gives its copies new ids."""
    tokens, created = step.get("tokens") or {}, (info.get("time") or {}).get("created")
    read, written = (count(tokens.get("cache"), key) for key in ("read", "write"))
    prompt = count(tokens, "input") + read + written
    # Versions differ on whether `output` includes the reasoning, and `total` settles it.
    output = count(tokens, "output") + count(tokens, "reasoning")
    output = min(output, max(0, count(tokens, "total") - prompt) or output)
    usage = billed(Usage(count(tokens, "input"), read, written, output))
    id = f"{created} {usage}" if created else None
    return Reply(usage, seconds(created), optional_text(info.get("modelID")), id)
