"""What a reducer is given, and what a reducer is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from token_optimizer.reducers.sheet import Sheet, split

_COMMAND_KEYS = ("command", "cmd", "script", "commandLine", "command_line", "CommandLine")


@dataclass(frozen=True)
class Output:
    """A tool's result, with the call that produced it."""

    text: str
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_error: bool = False

    @property
    def command(self) -> str:
        """The shell command in any harness's spelling, or "" if the call has none."""
        for key in _COMMAND_KEYS:
            value = self.arguments.get(key)
            if isinstance(value, str):
                return value
            if isinstance(value, list):
                return " ".join(map(str, value))
        return ""

    @cached_property
    def sheet(self) -> Sheet:
        """The text as rows, made once for all the reducers that look at it."""
        return split(self.text)


class Reducer(Protocol):
    """Shortens one kind of text."""

    @property
    def name(self) -> str:
        """What logs and reports call this reducer."""

    def __call__(self, output: Output, budget: int | None) -> str | None:
        """Return the shorter text, or None if this is another kind of text.

        `budget` is the most characters to return. With None, keep whatever holds the answer.
        Returning the text unchanged says that it must stay as it is.
        """
