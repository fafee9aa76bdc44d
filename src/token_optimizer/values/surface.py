"""The surface: the nodes that the model sees, in order."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, Protocol, TypeVar, cast, overload

from token_optimizer.values.messages import Node


class View(Protocol):
    """Something worked out from the surface, one node at a time.

    If it has a method `rewind(position)`, which forgets the nodes from there on, it is kept after a
    cut. Otherwise it is rebuilt.
    """

    def add(self, position: int, node: Node) -> None: ...


V = TypeVar("V", bound=View)


class Surface(Sequence[Node]):
    """The history with our edits applied. Plugins read it; only the session changes it."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._nodes: list[Node] = []
        self._positions: dict[str, int] = {}
        # Sums over the first n nodes.
        self._tokens, self._baseline, self._digests, self._signed = [0], [0], [0], [0]
        self._callers: dict[str, int] = {}
        self._spans: list[tuple[int, int]] = []
        """The positions of each call and result that have another message between them."""
        self._last_border = 0
        self._compactions: list[int] = []
        self._running: dict[str, int] = {}
        self._views: dict[Any, tuple[View, int]] = {}
        for node in nodes:
            self.append(node)

    def append(self, node: Node) -> None:
        position = self._positions[node.key] = len(self._nodes)
        if node.role != "tool" and not (position and self[-1].role == node.role == "assistant"):
            self._last_border = position
        if node.role == "tool":
            caller = self._running.pop(node.call_id, None)
            caller = self._callers.get(node.call_id, position) if caller is None else caller
            if node.is_running:
                self._running[node.call_id] = caller
            if caller < self._last_border < position:
                self._spans.append((caller, position))
        for call in node.calls:
            self._callers[call.id] = position
        self._nodes.append(node)
        self._tokens.append(self._tokens[-1] + node.tokens)
        self._baseline.append(self._baseline[-1] + node.baseline)
        if node.media and any(media.kind == "compaction" for media in node.media):
            self._compactions.append(position)
        self._signed.append(self._signed[-1] + node.signed)
        # A reply changes only when another node is edited, and that node's version shows it.
        name = node.key if node.role == "assistant" else f"{node.key} {node.version}"
        self._digests.append(zlib.crc32(name.encode(), self._digests[-1]))

    def rewind(self, position: int) -> None:
        """Take back the nodes from `position` on."""
        for node in self._nodes[position:]:
            self._positions.pop(node.key, None)
            for call in node.calls:
                self._callers.pop(call.id, None)
        del self._nodes[position:]
        self._last_border = min(self._last_border, position - 1)
        for sums in (self._tokens, self._baseline, self._digests, self._signed):
            del sums[position + 1 :]
        del self._spans[bisect_left(self._spans, position, key=itemgetter(1)) :]
        del self._compactions[bisect_left(self._compactions, position) :]
        self._running = {id: at for id, at in self._running.items() if at < position}
        for kind, (view, fed) in list(self._views.items()):
            if fed > position and hasattr(view, "rewind"):
                view.rewind(position)
                self._views[kind] = view, position
            elif fed > position:
                del self._views[kind]

    def view(self, kind: Callable[[], V]) -> V:
        """The view of this kind, brought up to date.

        A view is fed each node once, and is rebuilt only after a cut. The work of a step therefore
        grows with what is new, and not with the length of the history.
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

    def baseline(self, end: int | None = None) -> int:
        """The tokens that the nodes up to `end` would have with no optimizer."""
        return self._baseline[len(self) if end is None else end]

    def digest(self, end: int) -> int:
        """A checksum of the nodes up to `end`, for comparing them with an earlier request's."""
        return self._digests[end]

    @property
    def has_signatures(self) -> bool:
        return self._signed[-1] > 0

    @property
    def compacted(self) -> int:
        """The position of the provider's own last summary, or else 0."""
        return self._compactions[-1] if self._compactions else 0

    @property
    def first_running(self) -> int:
        """The position of the oldest call that is still open, or else the end."""
        return min(self._running.values(), default=len(self))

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
        if after.role == "tool" or after.joined or before.calls:
            return False
        if any(caller < position for caller in self._late_callers(position)):
            return False
        return not before.role == after.role == "assistant"

    def _late_callers(self, position: int) -> Iterator[int]:
        later = self._spans[bisect_left(self._spans, position, key=itemgetter(1)) :]
        return map(itemgetter(0), later)

    def can_remove(self, keys: Sequence[str]) -> bool:
        """Whether these nodes are whole exchanges in a row, with only system messages between."""
        start, last = self.position(keys[0]), self.position(keys[-1])
        if start is None or last is None:
            return False
        between = [node.key for node in self[start : last + 1] if node.role != "system"]
        if any(start <= caller <= last for caller in self._running.values()):
            return False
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
