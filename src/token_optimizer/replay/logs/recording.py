"""What every reader produces, and the draft in which it is put together."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from token_optimizer.errors import TokenOptimizerError
from token_optimizer.providers.usage import read_usage
from token_optimizer.values import Usage

Json = dict[str, Any]


class UnreadableLog(TokenOptimizerError):
    """A file cannot be read as a log. The message names the file and the cause."""


class NotALog(UnreadableLog):
    """Sound JSON of some other kind, such as the settings that lie beside logs in a folder."""


@dataclass(frozen=True)
class Reply:
    """What the log says of the request that an assistant message answered."""

    usage: Usage | None = None
    #: Seconds since the epoch.
    time: float | None = None
    model: str | None = None
    #: The same in every log that holds a copy of this reply, as those of forks do.
    id: str | None = None


@dataclass(frozen=True)
class Recording:
    """A conversation that only grows: each request is the messages before one of its replies."""

    name: str
    format: str
    #: Chat Completions messages. Each call's result follows it, and may carry `is_error`.
    messages: list[Json]
    #: The requests to replay, by the index of the assistant message that answered. Assistant
    #: messages carried over a compaction or fork are absent: another recording pays for them.
    replies: dict[int, Reply]
    model: str | None = None
    provider: str | None = None
    context_window: int | None = None
    #: Chat Completions tool definitions, where the log has them.
    tools: list[Json] = field(default_factory=list)
    #: What was left out, in words for the user.
    notes: tuple[str, ...] = ()
    #: Requests that were billed and are not in `messages`: rewound replies, or a summary.
    other_replies: tuple[Reply, ...] = ()

    def without_copies(self, seen: set[str]) -> "Recording":
        """A copy without the replies whose ids are in `seen`. The others are added to `seen`."""

        def is_new(reply: Reply) -> bool:
            is_copy = reply.id in seen
            seen.update(filter(None, [reply.id]))
            return not is_copy

        replies = {index: reply for index, reply in self.replies.items() if is_new(reply)}
        others = tuple(filter(is_new, self.other_replies))
        return replace(self, replies=replies, other_replies=others)


@dataclass
class Entry:
    """A message in a draft. `reply` is None unless a request in this draft produced it."""

    message: Json
    reply: Reply | None = None


@dataclass
class Draft:
    """A recording as the log tells it, before calls and results are paired."""

    format: str
    entries: list[Entry] = field(default_factory=list)
    model: str | None = None
    provider: str | None = None
    context_window: int | None = None
    tools: list[Json] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    other_replies: list[Reply] = field(default_factory=list)

    def add(self, messages: Iterable[Json], reply: Reply | None = None) -> None:
        """Append messages. `reply` goes to those of the assistant."""
        self.entries += [Entry(m, reply if m["role"] == "assistant" else None) for m in messages]

    def carry_over(self) -> None:
        """Keep the messages so far as history, but not as requests to replay."""
        for entry in self.entries:
            entry.reply = None

    def rewind(self, start: int) -> None:
        """Take back the messages from `start` on. Their requests were billed all the same."""
        undone = [entry.reply for entry in self.entries[start:] if entry.reply]
        self.left_out["rewound replies"] += len(undone)
        self.other_replies += undone
        del self.entries[start:]

    def continued(self) -> "Draft":
        """An empty draft for what follows a compaction."""
        return replace(self, entries=[], left_out=Counter(), other_replies=[])

    def finish(self, name: str) -> Recording:
        """The recording, as a provider would accept it: no call or result stands alone."""
        left_out = self.left_out.copy()
        messages: list[Json] = []
        replies, others = {}, [*self.other_replies]
        for entry, results in self._exchanges(left_out):
            message = dict(entry.message)
            calls = message.pop("tool_calls", [])
            answered = {result["tool_call_id"] for result in results}
            if kept := list({c["id"]: c for c in calls if c["id"] in answered}.values()):
                message["tool_calls"] = kept
            left_out["calls without a result"] += len(calls) - len(kept)
            is_empty = message["role"] == "assistant" and not (kept or message["content"])
            if entry.reply and messages and not is_empty:
                replies[len(messages)] = entry.reply
            elif entry.reply:
                others.append(entry.reply)
            messages += [] if is_empty else [message, *results]
        notes = tuple(f"left out {what}: {count}" for what, count in left_out.items() if count)
        return Recording(
            name,
            self.format,
            messages,
            replies,
            self.model,
            self.provider,
            self.context_window,
            self.tools,
            notes,
            tuple(each for each in others if each.usage),
        )

    def _exchanges(self, left_out: Counter[str]) -> list[tuple[Entry, list[Json]]]:
        """Each message with the results of its calls, wherever the log put them."""
        exchanges: list[tuple[Entry, list[Json]]] = []
        waiting: dict[str, list[Json]] = {}
        for entry in self.entries:
            message = entry.message
            if message["role"] != "tool":
                results: list[Json] = []
                exchanges.append((entry, results))
                waiting |= {call["id"]: results for call in message.get("tool_calls", [])}
            elif message["tool_call_id"] in waiting:
                waiting.pop(message["tool_call_id"]).append(message)
            else:
                left_out["results without a call"] += 1
        return exchanges


def optional_text(value: object) -> str | None:
    """A name that a log may omit."""
    return value if isinstance(value, str) and value else None


def count(fields: object, key: str) -> int:
    """A number of tokens that a log may omit."""
    value = fields.get(key) if isinstance(fields, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0


def billed(usage: object) -> Usage | None:
    """A `Usage` or a provider's own report, unless it is missing or counts no prompt."""
    with suppress(ArithmeticError, AttributeError, TypeError, ValueError):
        if 0 < (found := read_usage(usage)).prompt < 2**40:
            return found
    return None


def seconds(stamp: object) -> float | None:
    """An ISO 8601 time, or seconds or milliseconds since the epoch, as seconds."""
    if isinstance(stamp, int | float) and 0 < stamp < 1e14:
        return stamp / 1000 if stamp > 1e11 else float(stamp)
    try:
        moment = datetime.fromisoformat(stamp if isinstance(stamp, str) else "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
