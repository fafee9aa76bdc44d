"""What a reducer is given, and what a reducer is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

from token_optimizer.reducers import calls
from token_optimizer.reducers.outline import Outline
from token_optimizer.reducers.sheet import Sheet, split

T = TypeVar("T")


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
        return calls.command_of(self.arguments)

    @cached_property
    def asked(self) -> calls.Asked:
        return calls.classify(self.arguments, self.text.count("\n") + 1)

    @property
    def is_file(self) -> bool:
        """Whether the text is a file's own, and so must not be restated."""
        return self.asked in (calls.Asked.FILE, calls.Asked.LOG_FILE)

    @cached_property
    def sheet(self) -> Sheet:
        """The text as rows, made once for all the reducers that look at it."""
        return split(self.text)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.sheet.rows)

    def once(self, analyse: Callable[[Output], T]) -> T:
        """Return `analyse(self)`, cached because a text is cut again if it misses its budget."""
        if analyse not in self._found:
            self._found[analyse] = analyse(self)
        return cast(T, self._found[analyse])

    @cached_property
    def _found(self) -> dict[object, object]:
        return {}


class Restated(str):
    """A reducer's answer that leaves nothing out."""


class Reducer(Protocol):
    """Shortens one kind of text."""

    @property
    def name(self) -> str:
        """What logs and reports call this reducer."""

    def __call__(self, output: Output, budget: int | None) -> str | None:
        """Return the shorter text, or None if this is another kind of text.

        `budget` is the most characters to return. With None, only noise may be left out.
        Returning the text unchanged says that it must stay as it is.
        """
