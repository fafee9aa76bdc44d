"""A new tool result, and what is decided about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from token_optimizer.excerpts import Document

RETRIEVAL_TOOLS = ("retrieve_spill", "context_compression_retrieve")
MAX_RESULT_CHARS = 128_000_000


@dataclass(frozen=True)
class ToolResult:
    """What one call returned. `text` is its text blocks, joined with no separator."""

    text: str
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    call_id: str = ""
    is_error: bool = False
    has_media: bool = False
    """Some block is not text."""
    blocks: int = 1
    nested: bool = False
    """Another tool made the call, so a program reads the result and not the model."""
    host_limit: int | None = None
    """The most characters of it that the host would show by itself. No more count as saved."""


@dataclass(frozen=True)
class Decision:
    """What becomes of a result. With no `content`, it stays as it is."""

    kind: Literal["accept", "block"] = "accept"
    content: str | None = None
    """The text to show instead; for `block`, the feedback."""
    value: Any = None
    """A structured replacement, for hosts that have them."""
    additional_contexts: tuple[Any, ...] = ()
    spill: str = ""
    """The id of the archived original."""
    mode: str = ""
    """The size class that the marker states: `medium` or `large`."""
    reason: str = ""
    """The reducer that made `content`, or why the result was left alone."""
    needs: tuple[str, ...] = ()
    """The keys of the nodes that `content` points to."""


@dataclass(frozen=True)
class Shortened:
    """A profile's shorter text for a result, before the policy archives and marks it."""

    text: str
    reducer: str
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kept:
    """A profile's reason to leave a result whole."""

    reason: str
    final: bool = False
    """Not even a pointer to an earlier copy may shorten it."""


@dataclass(frozen=True)
class Artifact:
    """Archived text that has been checked against its id."""

    id: str
    text: str

    @cached_property
    def document(self) -> Document:
        return Document(self.text)
