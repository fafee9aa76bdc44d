"""A whole request, as far as its bill and its validity depend on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Prompt:
    """`system`, `tools` and `messages` are the caller's own values, in its provider's format."""

    messages: Sequence[Any]
    system: Any = None
    tools: Any = None
    time: float = 0
    model: str | None = None
    max_output_tokens: int | None = None
    is_whole: bool = False
    """It was read from a request body. Otherwise its breakpoints are not ours to know or set."""
    head_breakpoints: tuple[int, ...] = ()
    """The lifetime, in seconds, of each cache breakpoint in the system prompt and the tools."""
    closing_breakpoint: int | None = None
    """The lifetime of the one that the provider is asked to put at the end of the prompt."""
    cache_seconds: int | None = None
    """The lifetime that it asks of a cache with no breakpoints."""
    starts_turn_thinking: bool = False
    """Each turn must open with reasoning, so no message of ours may start a turn within one."""
    is_side: bool = False
    """It is no step of the conversation, but asks for a title, an aside or a summary."""
    went_direct: bool = False
    """Results that we have not met, and that the model has answered, reached it as they are."""
    is_partial: bool = False
    """The provider holds the history, and `messages` are only what is new."""
