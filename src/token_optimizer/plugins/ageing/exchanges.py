"""The history as exchanges, each a reply with its results, and what has happened since each.

Time is counted in tool results, including those that an earlier cut has turned into placeholders.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from token_optimizer.measure.blocks import sealed_tokens
from token_optimizer.plugins.ageing import drafts
from token_optimizer.plugins.ageing.overlap import Lines, Overlap
from token_optimizer.reducers import arguments
from token_optimizer.reducers.calls import Asked, classify, command_of
from token_optimizer.reducers.instructions import reminders
from token_optimizer.values import Call, Node
from token_optimizer.values.results import is_retrieval


@dataclass(eq=False)
class Exchange:
    start: int
    nodes: list[Node] = field(default_factory=list)
    tokens: int = 0
    time: int = 0
    """The time of its last result."""
    reads: bool = False
    changes: bool = False
    files: set[str] = field(default_factory=set)
    """The files that it read or changed."""
    subjects: list[Hashable] = field(default_factory=list)
    """What each of its results shows. A later result of the same subject supersedes it."""
    lines: Lines = field(default_factory=Lines)
    memo: dict[Hashable, int] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return self.start + len(self.nodes)

    @property
    def results(self) -> list[Node]:
        return [node for node in self.nodes if node.role == "tool"]


class Exchanges:
    """A view of the surface that lists its exchanges, and when files changed or the user spoke."""

    def __init__(self) -> None:
        self.live: list[Exchange] = []
        """Oldest first. The planner removes those that can save nothing more."""
        self._times, self._reasoning = [0], [0]
        """Before each position: the time, and the tokens of signed reasoning."""
        self._roles: list[str] = []
        self._marks: defaultdict[Hashable, list[int]] = defaultdict(list)
        """The positions at which each kind of thing happened."""
        self._marked: list[tuple[int, Hashable]] = []
        self._overlap = Overlap()

    @property
    def now(self) -> int:
        return self._times[-1]

    @property
    def turn_start(self) -> int:
        """Where the user last spoke."""
        return self._last("turn") or 0

    @property
    def newest_reasoning(self) -> int | None:
        """Where the model last reasoned, if that is in the running turn."""
        position = self._last("reasoning")
        return position if position and position > self.turn_start else None

    def reasoning(self, start: int, end: int) -> int:
        """Roughly the tokens of signed reasoning between two positions."""
        return max(0, self._reasoning[end] - self._reasoning[start])

    def reply_at(self, time: int) -> int:
        """The position of the reply that led to the result at `time`."""
        replies = self._marks["reply"]
        return replies[max(0, bisect_left(replies, bisect_left(self._times, time)) - 1)]

    def requests_since(self, time: int) -> int:
        replies = self._marks["reply"]
        return len(replies) - bisect_left(replies, bisect_left(self._times, time)) + 1

    def retrievals(self, replies: int) -> int:
        """How many of the last `replies` replies called the retrieval tool."""
        first, found = self._marks["reply"][-replies:][0], self._marks["retrieval"]
        return len(found) - bisect_left(found, first)

    def changed_at(self, exchange: Exchange) -> int | None:
        """When one of its files was last changed."""
        found = filter(None, (self._last(("change", name)) for name in exchange.files))
        return max((self._times[position + 1] for position in found), default=None)

    def used_at(self, exchange: Exchange) -> int | None:
        """When the agent next changed any file, or the user next spoke."""
        found = (self._next(kind, exchange.end) for kind in ("change", "turn"))
        return min(filter(None, found), default=None)

    def superseded_at(self, exchange: Exchange) -> int | None:
        """When the last of its results was superseded. None while one is not."""
        time = 0
        for subject in exchange.subjects:
            if not (later := self._next(subject, exchange.end)):
                return None
            time = max(time, later)
        return time

    def is_superseded(self, result: Node, exchange: Exchange) -> bool:
        return self._next(result.memo["subject"], exchange.end) is not None

    def repeats_reminders(self, result: Node, exchange: Exchange) -> bool:
        """Whether a later result holds each of this one's reminders too."""
        return all(self._next(("reminder", each), exchange.end) for each in _reminders(result))

    def add(self, position: int, node: Node) -> None:
        before = self._roles[-1] if position else ""
        is_placeholder = node.role == "user" and node.form == drafts.FORM
        # User text that a host adds to a result starts no turn.
        role = "tool" if is_placeholder or (before, node.role) == ("tool", "user") else node.role
        self._roles.append(role)
        self._times.append(
            self.now + (drafts.steps_in(node) if is_placeholder else node.role == "tool")
        )
        self._reasoning.append(self._reasoning[-1] + sealed_tokens(node.sealed))
        if role == "user" and not node.edited:
            self._mark(position, "turn")
        if node.role == "assistant" and before != "assistant":
            self._mark(position, "reply")
            self.live.append(Exchange(position))
        if node.signed or node.reasoning:
            self._mark(position, "reasoning")
        exchange = self.live[-1] if self.live and self.live[-1].end == position else None
        if exchange and node.role in ("assistant", "tool"):
            exchange.nodes.append(node)
            exchange.time, exchange.tokens = self.now, exchange.tokens + node.tokens
            exchange.memo.clear()
            self._overlap.add(position, node, exchange.lines, self.now)
            if node.role == "tool":
                self._add_result(position, node, exchange)

    def rewind(self, position: int) -> None:
        del self._times[position + 1 :], self._reasoning[position + 1 :], self._roles[position:]
        self._overlap.rewind(position)
        while self._marked and self._marked[-1][0] >= position:
            self._marks[self._marked.pop()[1]].pop()
        while self.live and self.live[-1].start >= position:
            self.live.pop()
        if self.live and (last := self.live[-1]).end > position:
            del last.nodes[position - last.start :]
            del last.subjects[len(last.results) :]
            last.tokens = sum(node.tokens for node in last.nodes)

    def _add_result(self, position: int, result: Node, exchange: Exchange) -> None:
        subject = result.memo["subject"] = _subject(result)
        exchange.subjects.append(subject)
        if result.is_current and not result.is_error:
            self._mark(position, subject)
        for reminder in _reminders(result):
            self._mark(position, ("reminder", reminder))
        if is_retrieval(result.tool) and (self._last("retrieval") or 0) < exchange.start:
            self._mark(position, "retrieval")
        if call := result.call:
            reads, changes, files = result.memo["use"] = result.memo.get("use") or _use(call)
            exchange.files |= files
            exchange.reads, exchange.changes = exchange.reads or reads, exchange.changes or changes
            for kind in ("change", *(("change", name) for name in files)) if changes else ():
                self._mark(position, kind)

    def _mark(self, position: int, kind: Hashable) -> None:
        self._marks[kind].append(position)
        self._marked.append((position, kind))

    def _last(self, kind: Hashable) -> int | None:
        return positions[-1] if (positions := self._marks.get(kind)) else None

    def _next(self, kind: Hashable, start: int) -> int | None:
        """The time at which this next happened, from position `start` on."""
        positions = self._marks.get(kind, ())
        at = bisect_left(positions, start)
        return self._times[positions[at] + 1] if at < len(positions) else None


def _use(call: Call) -> tuple[bool, bool, set[str]]:
    """Whether a call reads files, whether it changes them, and which."""
    changes = arguments.changes_files(call.parsed)
    reads = not changes and classify(call.parsed, 0) is Asked.FILE
    return reads, changes, arguments.file_names(call.parsed) if reads or changes else set()


def _subject(result: Node) -> Hashable:
    call = result.call or Call("", "", result.key)
    if arguments.is_to_do_list(call.parsed):
        return call.name, "to-do list"
    if any(media.kind == "image" for media in result.media):
        return "image", *sorted(arguments.file_names(call.parsed))
    command = command_of(call.parsed)
    if " " in command.strip():  # Its description and its timeout may change.
        return call.name, command, str(call.parsed.get("workdir") or call.parsed.get("cwd"))
    return call.name, call.arguments


def _reminders(result: Node) -> Iterator[str]:
    return (result.text[start:end] for start, end in reminders(result.text))
