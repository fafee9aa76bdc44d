"""The `lean` profile for new results: reduce by content, when that clearly pays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from token_optimizer.context import Context
from token_optimizer.hookspecs import hookimpl
from token_optimizer.reducers.gaps import has_gaps
from token_optimizer.reducers.instructions import carries_instruction, is_instruction
from token_optimizer.reducers.output import Output, Reducer
from token_optimizer.reducers.pipeline import BUILT_IN, Named, reduce
from token_optimizer.reducers.reading import excerpt, is_read, repeats_itself
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Call, Node, spill_id
from token_optimizer.values.results import Kept, Shortened, ToolResult
from token_optimizer.values.surface import Surface

CEILING = 25_000
"""The tokens that a result is cut to when it was to stay whole. A tenth more is let through."""
_RUN_CEILING = 8_000
"""What is left of other output, if even its reduced form is above the ceiling."""
_PREVIEW = 1_500
"""What is left of a read far above the ceiling that only repeats itself."""
_MARKER_TOKENS = 110
# A retrieval costs a model call, so a saving must be worth that risk in size and in share.
_LEAST_SAVING, _LEAST_SHARE = 200, 0.2
_LEAST_REGROUPED = 80
"""The least saving where nothing is left out, so that nothing will be retrieved."""
_COUNTED_CHARS = 200_000

_WHOLE = (Named("read", lambda output, budget: excerpt(output.text, budget)),)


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
        if is_instruction(result.text):
            return Kept("instruction", final=True)
        output = Output(result.text, result.tool, result.arguments, result.is_error)
        count = agent.counter.count
        if surface.view(_Repeats).asks_again(output):
            return _shorten(output, _WHOLE, CEILING, count) or Kept("repeated-call", final=True)
        if carries_instruction(result.text):
            reason = "read" if is_read(output) else "instruction"
            return _shorten(output, _WHOLE, CEILING, count) or Kept(reason)
        if is_read(output):
            is_filler = len(output.text) > _COUNTED_CHARS and repeats_itself(output.text)
            target = _PREVIEW if is_filler else CEILING
            return _shorten(output, BUILT_IN, target, count) or Kept("read")
        reducers = [each for some in self._context.hook.result_reducers() for each in some]
        return _shorten(output, reducers, _RUN_CEILING, count) or Kept("no-reduction")


def _shorten(
    output: Output, reducers: Sequence[Reducer], target: int, count: Callable[[str], int]
) -> Shortened | None:
    """The reducers' own judgement, cut to `target` tokens if above the ceiling, where it pays."""
    original = _tokens(output.text, count)
    reduction = reduce(output, None, reducers)
    text = reduction.text if reduction else output.text
    tokens = _tokens(text, count) if reduction else original
    if tokens <= CEILING * 1.1:
        saving = original - tokens - _MARKER_TOKENS
        least = max(_LEAST_SAVING, _LEAST_SHARE * original) if has_gaps(text) else _LEAST_REGROUPED
        if original <= CEILING * 1.1 and saving < least:
            return None
    while tokens > CEILING * 1.1:
        if not (reduction := reduce(output, len(text) * target // tokens, reducers)):
            return None
        text, tokens = reduction.text, _tokens(reduction.text, count)
    return Shortened(reduction.text, reduction.reducer) if reduction else None


def _tokens(text: str, count: Callable[[str], int]) -> int:
    """The count, scaled up from the start where the text is far above the ceiling anyway."""
    counted = text[:_COUNTED_CHARS]
    return count(counted) * len(text) // max(1, len(counted))


class _Result(NamedTuple):
    turn: int
    call: Call
    hash: str


class _Repeats:
    """The results that were reduced in the last two turns, and all that were shown whole."""

    def __init__(self) -> None:
        self._turn = 0
        self._reduced: list[_Result] = []
        self._whole: set[str] = set()

    def add(self, position: int, node: Node) -> None:
        if node.calls:
            self._turn += 1
            self._reduced = [each for each in self._reduced if each.turn == self._turn - 1]
        elif node.call and node.spill and node.form != "read":
            self._reduced.append(_Result(self._turn, node.call, node.hash))
        elif node.call:
            self._whole.add(node.hash)

    def withdraw(self, node: Node) -> None:
        """Only calls and results count."""

    def asks_again(self, output: Output) -> bool:
        """Whether the model, shown this output reduced, at once made the same call again."""
        earlier = {
            each.hash
            for each in self._reduced
            if each.turn < self._turn and _is_same_call(each.call, output)
        }
        return bool(earlier) and spill_id(output.text) in earlier - self._whole


def _is_same_call(call: Call, output: Output) -> bool:
    """A shell call is its command; its description and timeout may change."""
    if call.name != output.tool:
        return False
    if output.command:
        return Output("", arguments=call.parsed).command == output.command
    return call.parsed == output.arguments
