"""From the surface back to the caller's format. An unchanged message stays the same object."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from token_optimizer.providers.format import Format
from token_optimizer.values import Node, Surface


def render(
    format: Format,
    surface: Surface,
    messages: Sequence[Any],
    marks: Mapping[int, Callable[[Any], Any]] | None = None,
) -> list[Any]:
    """Build the messages to send.

    `marks` maps a prefix's length in nodes to a function that marks its last message.
    """
    layout = surface.view(_Layout)
    request = [messages[index] for index in layout.messages]
    for slot, parts in layout.parts.items():
        if slot in layout.rewritten or not all(parts):
            request[slot] = format.write(request[slot], parts)
    for slot, text in layout.notes.items():
        request[slot] = format.note(text)
    for length, mark in (marks or {}).items():
        slot = bisect_left(layout.starts, length) - 1
        request[slot] = mark(request[slot])
    return arranged(format, request) if layout.notes else request


def arranged(format: Format, request: list[Any]) -> list[Any]:
    """Put the messages of a request that holds a note into an order that its provider accepts."""
    return getattr(format, "arrange", list)(request)


class _Layout:
    """A view that maps the surface to *slots*, one for each message to send.

    It knows which of the caller's messages each slot starts from, and which slots may differ.
    """

    def __init__(self) -> None:
        self.messages: list[int] = []
        self.starts: list[int] = []
        """The position of each slot's first node."""
        self.notes: dict[int, str] = {}
        self.parts: dict[int, list[Node | None]] = {}
        self.rewritten: set[int] = set()

    def add(self, position: int, node: Node) -> None:
        slot, at = len(self.messages) - 1, node.at
        if at is None or slot < 0 or slot in self.notes or self.messages[slot] != at.message:
            self.messages.append(at.message if at else 0)
            self.starts.append(position)
            slot += 1
        if at is None:
            self.notes[slot] = node.text
            return
        if node.edited and node.role != "user":
            self.rewritten.add(slot)
        if slot in self.rewritten or at.parts > 1:
            self.parts.setdefault(slot, [None] * at.parts)[at.part] = node

    def rewind(self, position: int) -> None:
        kept = bisect_left(self.starts, position)
        for slot in range(kept, len(self.starts)):
            self.notes.pop(slot, None)
            self.parts.pop(slot, None)
            self.rewritten.discard(slot)
        del self.messages[kept:], self.starts[kept:]
        parts = self.parts.get(kept - 1, [])
        present = [at for at, node in enumerate(parts) if node]
        for at in present[position - self.starts[-1] :] if parts else ():
            parts[at] = None
