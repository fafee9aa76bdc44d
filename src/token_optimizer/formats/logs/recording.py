"""What every reader produces, and the draft in which it is put together."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from token_optimizer.errors import TokenOptimizerError

Json = dict[str, Any]


class UnreadableLog(TokenOptimizerError):
    """A file cannot be read as a log. The message names the file and the cause."""


class NotALog(UnreadableLog):
    """Sound JSON of some other kind, such as the settings that lie beside logs in a folder."""


@dataclass(frozen=True)
class Reply:
    """What the log says of the request that an assistant message answered."""

    #: The whole prompt, cached or not, with any system prompt and tools that the log omits.
    prompt_tokens: int | None = None
    #: Seconds since the epoch.
    time: float | None = None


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

    def add(self, messages: Iterable[Json], reply: Reply | None = None) -> None:
        """Append messages. `reply` goes to those of the assistant."""
        self.entries += [Entry(m, reply if m["role"] == "assistant" else None) for m in messages]

    def carry_over(self) -> None:
        """Keep the messages so far as history, but not as requests to replay."""
        for entry in self.entries:
            entry.reply = None

    def finish(self, name: str) -> Recording:
        """The recording, as a provider would accept it: no call or result stands alone."""
        left_out = self.left_out.copy()
        messages: list[Json] = []
        replies = {}
        for entry, results in self._exchanges(left_out):
            message = dict(entry.message)
            calls = message.pop("tool_calls", [])
            answered = {result["tool_call_id"] for result in results}
            if kept := list({c["id"]: c for c in calls if c["id"] in answered}.values()):
                message["tool_calls"] = kept
            left_out["calls without a result"] += len(calls) - len(kept)
            if message["role"] == "assistant" and not (kept or message["content"]):
                continue
            if entry.reply and messages:
                replies[len(messages)] = entry.reply
            messages += [message, *results]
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


def token_sum(usage: object, *keys: str) -> int | None:
    """The sum of those counts that `usage` has, or None if there is nothing to sum."""
    counts = [usage.get(key) for key in keys] if isinstance(usage, dict) else []
    return sum(int(n) for n in counts if isinstance(n, int | float) and 0 < n < 2**40) or None


def prompt_tokens(usage: object) -> int | None:
    """The whole prompt in any provider's usage. Anthropic's input count omits cached tokens."""
    return token_sum(usage, "prompt_tokens") or token_sum(
        usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    )


def seconds(stamp: object) -> float | None:
    """An ISO 8601 time, or seconds or milliseconds since the epoch, as seconds."""
    if isinstance(stamp, int | float) and 0 < stamp < 1e14:
        return stamp / 1000 if stamp > 1e11 else float(stamp)
    try:
        moment = datetime.fromisoformat(stamp if isinstance(stamp, str) else "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
