"""Lists of messages: saved histories, request bodies and mini-swe-agent's trajectories."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from token_optimizer.replay.logs.messages import convert, merge, tool_call, tool_definitions
from token_optimizer.replay.logs.recording import (
    Draft,
    Json,
    Reply,
    billed,
    optional_text,
    seconds,
)

_COMMAND_OPENS = re.compile(r"```(?:mswea_bash_command|bash)[ \t\r]*\n|<mswea_bash_command>")
_COMMAND_CLOSES = re.compile(r"\n```|</mswea_bash_command>")
_OBSERVATION = re.compile(r'<returncode>|<exception>|\{\s*"returncode"|The last command <command>')


def recognises(record: Any) -> bool:
    """Whether `record` is a message, a list of them, or an object that holds such a list."""
    match record:
        case {"role": _} | [{"role": _}, *_] | {"messages": [{"role": _}, *_]}:
            return True
    return False


def read(records: Iterable[Any]) -> Iterator[Draft]:
    """A draft for each list. Messages on lines of their own make one list."""
    loose = Draft("messages")
    last: Draft | None = None
    for record in records:
        if isinstance(record, dict) and "messages" not in record:
            _add(loose, record)
            continue
        draft = _document({"messages": record} if isinstance(record, list) else record)
        # A log of requests repeats the whole history each time; only the longest counts.
        if last and not _extends(draft, last):
            yield last
        last = draft
    _commands_to_calls(loose)
    yield from filter(None, (last, loose))


def _extends(new: Draft, old: Draft) -> bool:
    return len(new.entries) > len(old.entries) and all(
        ours.message == theirs.message
        for ours, theirs in zip(new.entries, old.entries, strict=False)
    )


def _document(document: Json) -> Draft:
    mini = str(document.get("trajectory_format")).startswith("mini-swe-agent")
    draft = Draft("mini-swe-agent" if mini else "messages")
    match document:
        case (
            {"model": str(model)}
            | {"source": {"model": str(model)}}
            | {"info": {"config": {"model": {"model_name": str(model)}}}}
        ):
            draft.model = model
    draft.provider = optional_text(document.get("provider"))
    draft.tools = tool_definitions(document.get("tools"))
    if document.get("system"):
        _add(draft, {"role": "system", "content": document["system"]})
    for number, logged in enumerate(document["messages"], 1):
        try:
            _add(draft, logged)
        except Exception as error:
            error.add_note(f"message {number}")
            raise
    _commands_to_calls(draft)
    return draft


def _add(draft: Draft, logged: Json) -> None:
    if logged.get("role") == "exit":  # mini-swe-agent's closing record, which no model sees.
        return
    extra = logged["extra"] if isinstance(logged.get("extra"), dict) else {}
    response = extra["response"] if isinstance(extra.get("response"), dict) else logged
    draft.model = draft.model or optional_text(response.get("model"))
    if logged.get("object") == "response":
        items = [m for item in logged["output"] for m in convert(item, draft.left_out)]
        messages = [merge(items)]
    else:
        messages = convert(logged, draft.left_out)
    # The Responses API gives a reply's reasoning, its words and each call an item of their own.
    last = draft.entries[-1] if draft.entries else None
    if last and {m["role"] for m in (last.message, *messages)} == {"assistant"}:
        only_reasoned = last.message.keys() == {"role", "content", "thinking_blocks"}
        is_item = "role" not in logged and "type" in logged
        if is_item or (only_reasoned and not last.message["content"]):
            _extend(last.message, messages)
            return
    stamp = extra.get("timestamp") or logged.get("timestamp") or response.get("created")
    draft.add(messages, Reply(billed(response.get("usage")), seconds(stamp)))


def _extend(reply: Json, pieces: list[Json]) -> None:
    more = merge(pieces)
    if calls := more.pop("tool_calls", None):
        reply.setdefault("tool_calls", []).extend(calls)
    reply.update({key: value for key, value in more.items() if value})


def _commands_to_calls(draft: Draft) -> None:
    """Turn mini-swe-agent's fenced commands, answered in user messages, into calls and results."""
    for number, (asked, answered) in enumerate(pairwise(draft.entries)):
        reply, answer = asked.message, answered.message
        if (reply["role"], answer["role"]) != ("assistant", "user") or "tool_calls" in reply:
            continue
        text, output = reply["content"] or "", answer["content"]
        if not (isinstance(output, str) and _OBSERVATION.match(output)):
            continue
        opening = _COMMAND_OPENS.search(text)
        if opening and (closing := _COMMAND_CLOSES.search(text, opening.end())):
            command = text[opening.end() : closing.start()].strip()
            call = tool_call(f"command_{number}", "bash", {"command": command})
            reply["tool_calls"] = [call]
            answered.message = {"role": "tool", "tool_call_id": call["id"], "content": output}
