"""A new tool result, and what is decided about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from token_optimizer.originals.excerpts import Document
from token_optimizer.values.messages import Node

RETRIEVAL_TOOLS = ("retrieve_spill", "context_compression_retrieve")
MAX_RESULT_CHARS = 128_000_000


def is_retrieval(tool: str) -> bool:
    """Whether this is one of our tools. A client puts its MCP server's name in front."""
    return tool.endswith(RETRIEVAL_TOOLS)


@dataclass(frozen=True)
class ToolResult:
    """What one call returned. `text` is its text blocks, each starting on a new line."""

    text: str
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    call_id: str = ""
    is_error: bool = False
    has_media: bool = False
    """Some block is not text."""
    blocks: tuple[str, ...] = ()
    """Its text blocks, if it has several."""
    nested: bool = False
    """Whether another tool made the call, so that a program reads the result and not the model."""
    host_limit: int | None = None
    """The most characters that the host would show without us. Savings are counted from that."""
    replaced: bool = False
    """One of the host's own plugins has already put this text in place of the tool's."""

    @classmethod
    def of(cls, node: Node) -> ToolResult:
        structured = any(media.kind == "structured" for media in node.media)
        return cls(
            node.text,
            node.tool,
            node.call.parsed if node.call else {},
            node.call_id,
            node.is_error,
            has_media=bool(node.media),
            blocks=node.blocks,
            nested=structured or bool(node.call and node.call.nested),
        )


@dataclass(frozen=True)
class Decision:
    """What becomes of a result. With no `content`, it stays as it is."""

    kind: Literal["accept", "block"] = "accept"
    content: str | None = None
    """The text to show instead. Images stay beside it, unless the result is blocked."""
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
    complete: bool = False
    """Whether `text` restates the result and leaves nothing out."""


@dataclass(frozen=True)
class Kept:
    """A profile's reason to leave a result whole."""

    reason: str
    final: bool = False
    """Whether it must not even be replaced by a pointer to an earlier copy."""


@dataclass(frozen=True)
class Artifact:
    """Archived text that has been checked against its id."""

    id: str
    text: str

    @cached_property
    def document(self) -> Document:
        return Document(self.text)
