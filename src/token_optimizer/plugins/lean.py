"""The `lean` profile for new results: noise goes, and everything else loses nothing."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.reducers.calls import Asked, command_of
from token_optimizer.reducers.escapes import unescape
from token_optimizer.reducers.excerpt import start_and_end
from token_optimizer.reducers.instructions import (
    is_instruction,
    with_reminders,
    without_closing_reminders,
)
from token_optimizer.reducers.output import Output, Reducer, Restated
from token_optimizer.reducers.pipeline import BUILT_IN, Named, Reduction, reduce
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Call, Node, spill_id
from token_optimizer.values.results import Kept, Shortened, ToolResult
from token_optimizer.values.surface import Surface

CEILING = 25_000
"""The tokens that an oversized result is cut down to."""
_LET_THROUGH = CEILING * 11 // 10
_SAMPLE, _SAMPLED_ABOVE = 8_000, 4 * CEILING
"""Data this large has to be searched whatever is shown of it, so a sample is enough."""
_MARKER_TOKENS = 55
_LEAST_CUT, _LEAST_RESTATED, _LEAST_RESTATED_SHARE = 200, 100, 0.1
_RETRIEVED_SHARE = 0.1
"""How often a cut is expected to send the model back for what went."""
_LATER_REQUESTS = 10
"""How many more requests are expected to carry a result."""
_CALL_TOKENS = 100

_EXACT = (Named("excerpt", lambda output, budget: start_and_end(output.text, budget)),)


class Lean:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl(trylast=True)
    def result_reducers(self) -> Sequence[Reducer]:
        return BUILT_IN

    @hookimpl
    def result_reduce(
        self, agent: Agent, result: ToolResult, surface: Surface
    ) -> Shortened | Kept | None:
        if agent.settings["profile"] != "lean":
            return None
        if not (settings := agent.settings.for_tool(result.tool))["reduce"]:
            return Kept("whole-when-new", final=True)
        if is_instruction(result.text):
            return Kept("instruction", final=True)
        text = unescape(result.text)
        body = type(text)(without_closing_reminders(text))
        output = Output(body, result.tool, result.arguments, result.is_error)
        reducers: Sequence[Reducer] = BUILT_IN
        if surface.view(_Repeats).asks_again(result):
            kept, reducers = Kept("repeated-call", final=True), _EXACT
        elif result.has_media and result.blocks:  # Joining would part captions from images.
            kept = Kept("not-text", final=True)
        elif output.asked is Asked.FILE:
            kept = Kept("read")
        else:
            kept = Kept("selected" if output.asked is Asked.SELECTION else "no-reduction")
            reducers = [each for some in self._context.hook.result_reducers() for each in some]

        count, budget = agent.counter.count, settings["budgetTokens"]
        if (tokens := count(result.text)) > (budget or _LET_THROUGH):
            reduction = _fitted(output, reducers, budget, count)
        elif kept.final or kept.reason == "read":
            return kept
        elif reduction := reduce(output, None, reducers) or _unescaped(result, body):
            saving = tokens - count(reduction.text + text[len(body) :]) - _MARKER_TOKENS
            reduction = reduction if _pays(agent, surface, reduction, saving, tokens) else None
        if reduction is None:
            return kept
        shown = with_reminders(reduction.text, result.text)
        return Shortened(shown, reduction.reducer, complete=isinstance(reduction.text, Restated))


def _unescaped(result: ToolResult, body: str) -> Reduction | None:
    return None if result.text.startswith(body) else Reduction("unescaped", Restated(body))


def _pays(agent: Agent, surface: Surface, reduction: Reduction, saving: int, tokens: int) -> bool:
    """Whether a reduction saves enough to be worth making.

    A retrieval reads the whole history once more, so a longer history needs a larger saving.
    """
    if isinstance(reduction.text, Restated):
        return saving >= max(_LEAST_RESTATED, _LEAST_RESTATED_SHARE * tokens)
    prices = agent.prices
    gain = saving * (prices.cache_write + _LATER_REQUESTS * prices.cache_read)
    retrieval = surface.tokens() * prices.cache_read + _CALL_TOKENS * prices.output + gain
    return saving >= _LEAST_CUT and gain >= _RETRIEVED_SHARE * retrieval


def _fitted(
    output: Output, reducers: Sequence[Reducer], budget: int | None, count: Callable[[str], int]
) -> Reduction | None:
    """Reduce an oversized result: with no budget if that is enough, and else to fit one."""
    reduction = reduce(output, None, reducers)
    text, most = reduction.text if reduction else output.text, budget or _LET_THROUGH
    is_sampled = output.asked is not Asked.FILE and count(text) > _SAMPLED_ABOVE
    target = budget or (_SAMPLE if is_sampled else CEILING)
    while (tokens := count(text) + _MARKER_TOKENS) > most:
        most = target
        chars = len(text) * (target - _MARKER_TOKENS) // tokens * 49 // 50
        if not (reduction := reduce(output, chars, reducers)):
            return None
        text = reduction.text
    return reduction or Reduction("unescaped", Restated(text))


class _Result(NamedTuple):
    position: int
    call: Call
    spill: str


class _Repeats:
    """A view of the reduced results and of each reply's calls, to detect a repeated call."""

    def __init__(self) -> None:
        self._calls: list[int] = []
        self._reduced: dict[str, _Result] = {}

    def add(self, position: int, node: Node) -> None:
        if node.calls:
            self._calls.append(position)
        elif node.call and node.spill:
            self._reduced.setdefault(node.spill, _Result(position, node.call, node.spill))

    def rewind(self, position: int) -> None:
        del self._calls[bisect_left(self._calls, position) :]
        while self._reduced and next(reversed(self._reduced.values())).position >= position:
            self._reduced.popitem()

    def asks_again(self, result: ToolResult) -> bool:
        """Whether the model, shown this result reduced, at once made the same call again."""
        start, end = [0, 0, *self._calls[-2:]][-2:]
        recent = takewhile(lambda each: each.position > start, reversed(self._reduced.values()))
        earlier = {e.spill for e in recent if e.position < end and _is_same_call(e.call, result)}
        return bool(earlier) and spill_id(result.text) in earlier


def _is_same_call(call: Call, result: ToolResult) -> bool:
    """A shell call is its command; its description and timeout may change."""
    if call.name != result.tool:
        return False
    if command := command_of(result.arguments):
        return command_of(call.parsed) == command
    return call.parsed == result.arguments
