"""Providers' messages, to and from the one message model."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from token_optimizer.values.messages import Node, Tool

NAMES = ("chat", "anthropic", "responses")


class Format(Protocol):
    """A format translates and holds no policy. A module of four functions will do.

    If its provider has rules of order that a note can break, it also has `arrange(messages)`,
    which returns the messages in an order that the provider accepts.
    """

    def read(self, message: Any) -> list[Node]:
        """The message's parts, one at least: each tool result alone, and the rest together."""

    def write(self, message: Any, parts: Sequence[Node | None]) -> Any:
        """A copy of `message` in which only these things differ, as `parts` lines up with `read`.

        A part that is None is left out (one always remains). A result that is `edited` gets
        its `text`, and keeps its other blocks if it has `media`. An assistant part that is
        `edited` loses its signed reasoning.
        """

    def note(self, text: str) -> Any:
        """A user message that says `text`."""

    def tool(self, tool: Tool) -> Any:
        """A tool's definition."""


def named(name: str) -> Format:
    if name not in NAMES:
        raise ValueError(f"unknown message format {name!r}; choose from {', '.join(NAMES)}")
    return cast(Format, import_module(f"{__name__}.{name}"))
