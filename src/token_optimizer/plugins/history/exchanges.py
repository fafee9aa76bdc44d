"""The history as exchanges, each a reply with its results, and when each goes cold."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from token_optimizer.reducers import arguments
from token_optimizer.reducers.calls import Asked, classify
from token_optimizer.values.messages import Node
from token_optimizer.values.results import is_retrieval

NEWEST_RESULTS = 10
STUDY_REPLIES = 15
"""How long a read stays warm while the agent has not yet acted on what it read."""
RETRIEVALS, WITHIN_REPLIES = 3, 20
"""This many replies that retrieve show that the agent needs its old text."""
LEAST_RESULT_TOKENS = 70
LARGE_ARGUMENT_CHARS = 200


@dataclass(eq=False)
class Exchange:
    start: int
    reply: int
    """How many replies the surface had when this one was made, itself included."""
    nodes: list[Node] = field(default_factory=list)
    results_so_far: int = 0
    left_newest: int = 0
    """The reply after which its results were no longer among the newest."""
    is_studied: bool = False
    """It holds a read, and left the newest results before the agent had acted on it."""
    acted_on: int | None = None
    """The reply by which a file had been changed, or the user had spoken, since."""
    saving: int | None = None
    """The tokens that ageing it would free, once the planner has worked that out."""

    @property
    def end(self) -> int:
        return self.start + len(self.nodes)

    @property
    def results(self) -> list[Node]:
        return [node for node in self.nodes if node.role == "tool"]

    @property
    def has_large_arguments(self) -> bool:
        calls = (call for node in self.nodes for call in node.calls)
        return sum(len(call.arguments) for call in calls) >= LARGE_ARGUMENT_CHARS

    @property
    def cold_since(self) -> int:
        if not self.is_studied:
            return self.left_newest
        studied = self.reply + STUDY_REPLIES
        return max(self.left_newest, min(studied, self.acted_on or studied))


class Exchanges:
    """A view of the surface."""

    def __init__(self) -> None:
        self.replies = 0
        self.old: list[Exchange] = []
        """Those past the newest results that still have something to give, oldest first."""
        self.pointers: list[Node] = []
        self._results = 0
        self._retrieving: deque[int] = deque(maxlen=RETRIEVALS)
        self._open: Exchange | None = None
        self._recent: deque[Exchange] = deque()
        self._unacted: list[Exchange] = []

    @property
    def keeps_retrieving(self) -> bool:
        replies = self._retrieving
        return len(replies) == RETRIEVALS and replies[0] > self.replies - WITHIN_REPLIES

    def add(self, position: int, node: Node) -> None:
        if node.role == "assistant":
            if self._open is None or self._open.nodes[-1].role != "assistant":
                self.replies += 1
                self._open = Exchange(position, self.replies)
            self._open.nodes.append(node)
            if any(arguments.changes_files(call.parsed) for call in node.calls):
                self._act()
        elif node.role == "tool":
            self._add_result(node)
        else:
            self._open = None
            if node.role == "user" and not node.edited:
                self._act()

    def withdraw(self, node: Node) -> None:
        """The user has spoken all the same."""

    def _add_result(self, node: Node) -> None:
        self._results += 1
        if is_retrieval(node.tool) and self.replies not in self._retrieving:
            self._retrieving.append(self.replies)
        if node.needs:
            self.pointers.append(node)
        if exchange := self._open:
            if not exchange.results_so_far:
                self._recent.append(exchange)
                self._unacted.append(exchange)
            exchange.nodes.append(node)
            exchange.results_so_far = self._results
        while self._recent and self._results - self._recent[0].results_so_far >= NEWEST_RESULTS:
            if (leaving := self._recent[0]) is self._open:
                break
            self._recent.popleft().left_newest = self.replies
            large = [each for each in leaving.results if is_large(each)]
            if large or leaving.has_large_arguments:
                leaving.is_studied = leaving.acted_on is None and any(map(_is_read, large))
                self.old.append(leaving)

    def _act(self) -> None:
        for exchange in self._unacted:
            exchange.acted_on = self.replies
        self._unacted = []


def is_large(result: Node) -> bool:
    return result.is_current and result.tokens >= LEAST_RESULT_TOKENS


def _is_read(node: Node) -> bool:
    return bool(node.call) and classify(node.call.parsed if node.call else {}, 0) is Asked.FILE
