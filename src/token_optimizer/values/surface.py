"""The surface: the nodes that the model sees, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, cast, overload

from token_optimizer.values.messages import Node


class View(Protocol):
    """Something worked out from the surface, one node at a time.

    With a method `withdraw(node)`, it also outlives a closing message that the caller takes back.
    """

    def add(self, position: int, node: Node) -> None: ...


V = TypeVar("V", bound=View)


class Surface(Sequence[Node]):
    """Plugins read it. Only the owner of the conversation changes it."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.reset(nodes)

    def reset(self, nodes: Iterable[Node] = ()) -> None:
        self._nodes: list[Node] = []
        self._positions: dict[str, int] = {}
        self._tokens = [0]
        self._callers: dict[str, int] = {}
        self._within_call: set[int] = set()
        self._views: dict[Any, tuple[View, int]] = {}
        self.baseline = 0
        for node in nodes:
            self.append(node)

    def append(self, node: Node) -> None:
        position = self._positions[node.key] = len(self._nodes)
        if node.role == "tool":
            self._within_call.update(range(self._callers.pop(node.call_id, position) + 1, position))
        for call in node.calls:
            self._callers[call.id] = position
        self._nodes.append(node)
        self._tokens.append(self._tokens[-1] + node.tokens)
        self.baseline += node.baseline

    def withdraw(self) -> None:
        """Take back the last node, which is the user's or the system's."""
        node = self._nodes.pop()
        del self._positions[node.key], self._tokens[-1]
        self.baseline -= node.baseline
        for kind, (view, fed) in list(self._views.items()):
            if fed > len(self) and hasattr(view, "withdraw"):
                view.withdraw(node)
                self._views[kind] = view, len(self)
            elif fed > len(self):
                del self._views[kind]

    def view(self, kind: Callable[[], V]) -> V:
        """The view of this kind, brought up to date.

        A view is fed each node once and starts anew only after a cut, which is how the work of
        a step follows what is new and not the length of the history.
        """
        view, fed = self._views.pop(kind) if kind in self._views else (kind(), 0)
        for position in range(fed, len(self._nodes)):
            view.add(position, self._nodes[position])
        self._views[kind] = view, len(self._nodes)
        return cast(V, view)

    def position(self, key: str) -> int | None:
        return self._positions.get(key)

    def tokens(self, start: int = 0, end: int | None = None) -> int:
        """The tokens of the nodes from `start` up to `end`."""
        return self._tokens[len(self) if end is None else end] - self._tokens[start]

    @property
    def seen(self) -> int:
        """How many leading nodes the model has seen: all up to the end of its last reply."""
        newest_first = range(len(self), 0, -1)
        return next((end for end in newest_first if self[end - 1].role == "assistant"), 0)

    def can_cut(self, position: int) -> bool:
        """Whether a cut before `position` leaves calls with results, and reasoning with replies."""
        if not 0 < position < len(self):
            return True
        before, after = self[position - 1], self[position]
        if after.role == "tool" or after.joined or before.calls or position in self._within_call:
            return False
        return not before.role == after.role == "assistant"

    def can_remove(self, keys: Sequence[str]) -> bool:
        """Whether these nodes are whole exchanges in a row, with only system messages between."""
        start, last = self.position(keys[0]), self.position(keys[-1])
        if start is None or last is None:
            return False
        between = [node.key for node in self[start : last + 1] if node.role != "system"]
        return between == list(keys) and self.can_cut(start) and self.can_cut(last + 1)

    @overload
    def __getitem__(self, index: int) -> Node: ...
    @overload
    def __getitem__(self, index: slice) -> list[Node]: ...
    def __getitem__(self, index: int | slice) -> Node | list[Node]:
        return self._nodes[index]

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)
