"""Under `lean`, runs of lines that the request already shows become pointers to that copy."""

from __future__ import annotations

from collections.abc import Generator

from token_optimizer.hookspecs import hookimpl
from token_optimizer.reducers import arguments
from token_optimizer.reducers.escapes import unescape
from token_optimizer.reducers.instructions import with_reminders
from token_optimizer.reducers.repeats import Copy, Index, point
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node
from token_optimizer.values.results import Kept, Shortened, ToolResult
from token_optimizer.values.surface import Surface

Verdict = Shortened | Kept | None

_LEAST_SAVING = 170
"""In tokens, of which the marker takes a third."""
_LEAST_CHARS, _MOST_CHARS = 200, 200_000
_MOST_ORIGINAL_CHARS = 1_000_000


@hookimpl(wrapper=True)
def result_reduce(
    agent: Agent, result: ToolResult, surface: Surface
) -> Generator[None, Verdict, Verdict]:
    verdict = yield
    if agent.settings["profile"] != "lean" or (isinstance(verdict, Kept) and verdict.final):
        return verdict
    if not (index := surface.view(_Shown).index) or len(result.text) > _MOST_ORIGINAL_CHARS:
        return verdict
    original, count = unescape(result.text), agent.counter.count
    best, least = verdict, count(verdict.text if isinstance(verdict, Shortened) else result.text)
    texts = [original, verdict.text] if isinstance(verdict, Shortened) else [original]
    for text in (text for text in texts if len(text) <= _MOST_CHARS):
        pointed, needs = point(text, original, index)
        if (
            needs
            and count(pointed := with_reminders(pointed, result.text)) <= least - _LEAST_SAVING
        ):
            best, least = Shortened(pointed, "repeats", needs), count(pointed)
    return best


class _Shown:
    def __init__(self) -> None:
        self.index = Index()
        self._added: list[tuple[int, Copy]] = []

    def add(self, position: int, node: Node) -> None:
        if "copies" not in node.memo:
            node.memo["copies"] = _copies(node)
        for copy in node.memo["copies"]:
            self.index.add(copy)
            self._added.append((position, copy))

    def rewind(self, position: int) -> None:
        while self._added and self._added[-1][0] >= position:
            self.index.remove_last(self._added.pop()[1])


def _copies(node: Node) -> list[Copy]:
    """The texts in a node that later results may point to: a result, or what each call wrote.

    One that cannot be pointed to gives an empty copy, as pointers count back over all copies.
    """
    if node.call:
        offered = node.is_current and _LEAST_CHARS <= len(node.text) <= _MOST_CHARS
        label = f"result of {node.tool} {arguments.subject(node.call.parsed)}"
        return [Copy.of_text(node.key, label.rstrip(), node.text if offered else "")]
    copies = []
    for call in node.calls:
        offered = node.is_current and _LEAST_CHARS <= len(call.arguments) <= _MOST_CHARS
        fields = arguments.fields(call.parsed) if offered else ()
        lines = [line for each in fields if not each.is_replaced_text for line in each.written()]
        label = f"call of {call.name} {arguments.subject(call.parsed)}"
        copies.append(Copy.of(node.key, label.rstrip(), lines))
    return copies
