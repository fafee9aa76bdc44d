"""The surface of one history: its nodes, with the session's decisions replayed on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from token_optimizer.formats import Format
from token_optimizer.host.decisions import Decisions, Rewrite
from token_optimizer.host.history import History, cost, rewritten
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import FRESH, Node
from token_optimizer.values.surface import Surface


class Conversation:
    def __init__(
        self, format: Format, decisions: Decisions, load: Callable[[Agent, str], str | None]
    ) -> None:
        self.format = format
        self.history = History(format, decisions)
        self.surface = Surface()
        self._decisions, self._load = decisions, load
        self._followed: dict[str, None] = {}  # An ordered set.
        self._last_anchor = 0

    def follow(
        self,
        messages: Sequence[Any],
        agent: Agent,
        decide: Callable[[Node], Rewrite | None],
    ) -> None:
        """Bring the surface up to `messages`. `decide` gives each result's first form."""
        if (unchanged := self.history.update(messages, agent)) < len(self._followed):
            self._rewind(unchanged)
        for node in self.history.nodes[len(self._followed) :]:
            self.surface.append(self._first_form(node, agent, decide))
            self._followed[node.key] = None
            for cut in self._decisions.cuts.get(node.key, ()):
                self.apply(cut, node, agent)

    def restart(self) -> None:
        """Forget the surface, so that the next `follow` replays every decision."""
        self.surface.reset()
        self._followed, self._last_anchor = {}, 0

    def has_followed(self, key: str) -> bool:
        return key in self._followed

    def anchor(self, edited: Sequence[Node]) -> Node:
        """The node that a cut made now belongs after.

        The user's closing messages are passed over, as callers rewrite those or never keep them.
        """
        nodes = self.history.nodes
        newest = next((node.index for node in reversed(nodes) if node.role != "user"), 0)
        return nodes[max(newest, self._last_anchor, *(node.index for node in edited))]

    def apply(self, cut: Sequence[Rewrite], anchor: Node, agent: Agent) -> None:
        """Carry out the edits of a cut whose nodes are still here, and have not had them."""
        self._last_anchor = anchor.index
        nodes: list[Node | None] = list(self.surface)
        first = len(nodes)
        for rewrite in cut:
            found = [self.surface.position(key) for key in rewrite.keys]
            positions = [position for position in found if position is not None]
            if len(positions) < len(found) or (
                rewrite.note and not self.surface.can_remove(rewrite.keys)
            ):
                continue
            node = self.surface[positions[0]]
            text = self.original(node, agent) if rewrite.text is None else rewrite.text
            if text is None or node.version >= rewrite.version:
                continue
            if rewrite.note:
                last = self.surface[positions[-1]]
                node = Node(
                    "user", key=rewrite.note_key, index=last.index, baseline=rewrite.baseline
                )
                for position in positions:
                    nodes[position] = None
            nodes[positions[0]] = rewritten(node, rewrite, text, agent)
            first = min(first, positions[0])
        if first < len(nodes):
            nodes[first:] = [node and _unsigned(node, agent) for node in nodes[first:]]
            self.surface.reset(filter(None, nodes))

    def render(self, messages: Sequence[Any], end: int | None = None) -> list[Any]:
        """The surface, or its first `end` nodes, in the caller's format."""
        surface = self.surface if end is None else Surface(self.surface[:end])
        layout, write = surface.view(_Layout), self.format.write
        request = [messages[index] for index in layout.messages]
        for slot, parts in layout.parts.items():
            if slot in layout.rewritten or not all(parts):
                request[slot] = write(request[slot], parts)
        for slot, text in layout.notes.items():
            request[slot] = self.format.note(text)
        return self.arrange(request) if layout.notes else request

    def arrange(self, request: list[Any]) -> list[Any]:
        """A request that holds a note of ours, in an order that its provider accepts."""
        return getattr(self.format, "arrange", list)(request)

    def _rewind(self, unchanged: int) -> None:
        """A closing reminder that the caller does not keep, as is common, costs no replay."""
        gone = len(self._followed) - unchanged
        closing = self.surface[-gone:]
        only_words = all(node.role in ("user", "system") and not node.edited for node in closing)
        if not only_words or len(closing) < gone or self._last_anchor >= unchanged:
            self.restart()
            return
        for _ in closing:
            self.surface.withdraw()
            self._followed.popitem()

    def _first_form(
        self, node: Node, agent: Agent, decide: Callable[[Node], Rewrite | None]
    ) -> Node:
        if node.role != "tool" or node.edited or node.settled:
            return node
        if (rewrite := decide(node)) is None or rewrite.text is None:
            return node
        return rewritten(node, rewrite, rewrite.text, agent)

    def original(self, node: Node, agent: Agent) -> str | None:
        """A result's first text: from the caller's history if it is there, else the archive's."""
        given = self.history.nodes[node.index]
        return given.text if given.text_hash == node.hash else self._load(agent, node.spill)


def _unsigned(node: Node, agent: Agent) -> Node:
    """A node that follows an edit, without the reasoning that the edit has invalidated."""
    if not node.signed:
        return node
    bare = replace(node, signed=False, reasoning="", form="unsigned", version=FRESH)
    return replace(bare, tokens=cost(bare, agent))


class _Layout:
    """Which message each slot of the request starts from, and the slots that may differ from it."""

    def __init__(self) -> None:
        self.messages: list[int] = []
        self.notes: dict[int, str] = {}
        self.parts: dict[int, list[Node | None]] = {}
        self.rewritten: set[int] = set()

    def add(self, position: int, node: Node) -> None:
        slot, at = len(self.messages) - 1, node.at
        if at is None or slot < 0 or slot in self.notes or self.messages[slot] != at.message:
            self.messages.append(at.message if at else 0)
            slot += 1
        if at is None:
            self.notes[slot] = node.text
            return
        if node.edited and node.role != "user":
            self.rewritten.add(slot)
        if slot in self.rewritten or at.parts > 1:
            self.parts.setdefault(slot, [None] * at.parts)[at.part] = node

    def withdraw(self, node: Node) -> None:
        if node.at and node.at.part == 0:
            self.messages.pop()
            self.parts.pop(len(self.messages), None)
