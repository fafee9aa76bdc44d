"""What a provider's module offers. It translates, and holds no policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol, cast

from token_optimizer.values import Node, Prompt, Tool

NAMES = ("chat", "anthropic", "responses")


@dataclass(frozen=True)
class ReplyPart:
    """What one event of a streamed reply holds, or all of a reply that is not streamed."""

    usage: Mapping[str, Any] | None = None
    """Fields of the provider's usage. They replace those of earlier events."""
    calls: Sequence[tuple[Any, str, str]] = ()
    """Pieces of tool calls: which call, then text to add to its name and to its arguments."""
    is_last: bool = False


class Format(Protocol):
    """Messages, to and from nodes. A module of four functions will do.

    If its provider has rules of order that a note can break, it also has `arrange(messages)`,
    which returns the messages in an order that the provider accepts. If it cannot change a reply,
    it sets `REPLIES_ARE_FIXED`.
    """

    def read(self, message: Any) -> list[Node]:
        """The message's parts, one at least: each tool result alone, and the rest together."""

    def write(self, message: Any, parts: Sequence[Node | None]) -> Any:
        """A copy of `message` in which only these things differ, as `parts` lines up with `read`.

        A part that is None is left out (one always remains). A result that is `edited` gets
        its `text`, and keeps its other blocks if it has `media`. A reply that is `edited` loses
        its signed reasoning, and if its form is `WORDS`, all but its text.
        """

    def note(self, text: str) -> Any:
        """A user message that says `text`."""

    def tool(self, tool: Tool) -> Any:
        """A tool's definition."""


class Wire(Protocol):
    """A format that is also a provider's API, so that it has request bodies."""

    FIELD: str
    """The body's field that holds the messages."""
    PATH: str
    """How the path of its endpoint ends."""

    def read_reply(self, event: Mapping[str, Any]) -> ReplyPart: ...

    def read_body(self, body: Mapping[str, Any]) -> Prompt: ...

    def with_breakpoint(self, message: Any, marker: Mapping[str, Any]) -> Any | None:
        """A copy of `message` with `marker` on its last block, or None if that can take none."""


def named(name: str) -> Format:
    if name not in NAMES:
        raise ValueError(f"unknown message format {name!r}; choose from {', '.join(NAMES)}")
    return cast(Format, import_module(f"{__package__}.{name}"))
