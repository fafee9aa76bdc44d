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
    """Whether it was read from a whole request body. If not, we set no cache breakpoints."""
    head_breakpoints: tuple[int, ...] = ()
    """The lifetime, in seconds, of each cache breakpoint in the system prompt and the tools."""
    closing_breakpoint: int | None = None
    """The lifetime of the breakpoint that the provider is asked to put at the prompt's end."""
    cache_seconds: int | None = None
    """The cache lifetime that the request asks for, where the cache has no breakpoints."""
    starts_turn_thinking: bool = False
    """Whether each turn must open with reasoning, so that we may add no user message mid-turn."""
    is_side: bool = False
    """Whether it is a side request: one for a title, an aside or a summary, and not a step."""
    went_direct: bool = False
    """Whether results that are new to us, but already answered, reached the model unchanged."""
    is_partial: bool = False
    """The provider holds the history, and `messages` are only what is new."""
