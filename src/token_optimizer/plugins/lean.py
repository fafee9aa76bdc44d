"""The `lean` profile for new results: reduce by content, when that clearly pays."""

from __future__ import annotations

from collections.abc import Sequence

from token_optimizer.context import Context
from token_optimizer.hookspecs import hookimpl
from token_optimizer.reducers.output import Output, Reducer
from token_optimizer.reducers.pipeline import BUILT_IN, reduce
from token_optimizer.reducers.reading import is_read
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import Kept, Shortened, ToolResult
from token_optimizer.values.surface import Surface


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
        output = Output(result.text, result.tool, result.arguments, result.is_error)
        if is_read(output):
            return Kept("read")
        reducers = [each for some in self._context.hook.result_reducers() for each in some]
        reduction = reduce(output, None, reducers)
        return Shortened(reduction.text, reduction.reducer) if reduction else Kept("no-reduction")
