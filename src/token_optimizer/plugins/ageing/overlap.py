"""How much of each exchange later ones show again, as a second read of a file does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from token_optimizer.reducers import arguments
from token_optimizer.reducers.repeats import split_lines
from token_optimizer.values import Node

_SHORTEST_LINE = 13
"""A shorter line, such as a brace, is too common to count as a repeat."""
_READ_CHARS = 200_000


@dataclass(eq=False)
class Lines:
    """The count of one exchange's lines."""

    total: int = 0
    repeated: int = 0
    repeated_at: int = 0
    """The time at which one of the lines was last shown again."""

    @property
    def own_share(self) -> float:
        return 1 - self.repeated / max(1, self.total)


class Overlap:
    def __init__(self) -> None:
        self._newest: dict[int, Lines] = {}
        """By each line's hash, the newest exchange that shows it."""
        self._added: list[tuple[int, Lines, set[int], dict[int, Lines]]] = []

    def add(self, position: int, node: Node, exchange: Lines, now: int) -> None:
        hashes = _hashes(node)
        earlier = {line: self._newest[line] for line in self._newest.keys() & hashes}
        if own := {line for line, holder in earlier.items() if holder is exchange}:
            hashes = hashes - own
            earlier = {line: earlier[line] for line in earlier.keys() - own}
        for holder in earlier.values():
            holder.repeated, holder.repeated_at = holder.repeated + 1, now
        self._newest |= dict.fromkeys(hashes, exchange)
        exchange.total += len(hashes)
        self._added.append((position, exchange, hashes, earlier))

    def rewind(self, position: int) -> None:
        while self._added and self._added[-1][0] >= position:
            _, exchange, hashes, earlier = self._added.pop()
            exchange.total -= len(hashes)
            for line in hashes:
                del self._newest[line]
            self._newest |= earlier
            for holder in earlier.values():
                holder.repeated -= 1


def _hashes(node: Node) -> set[int]:
    """The hashes of the lines that a result shows, or that a reply's calls hold."""
    if "lines" not in node.memo:
        is_shown = node.role == "tool" and node.is_current
        lines = [*split_lines(node.text[:_READ_CHARS])[1]] if is_shown else []
        for call in node.calls:
            lines += (line for each in arguments.fields(call.parsed) for line in each.written())
        bare = map(str.strip, lines)
        node.memo["lines"] = {hash(line) for line in bare if len(line) >= _SHORTEST_LINE}
    return cast(set[int], node.memo["lines"])
