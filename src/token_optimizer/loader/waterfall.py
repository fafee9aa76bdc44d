"""The hooks that pass a result from plugin to plugin.

pluggy gives every plugin the same arguments and stops at the first answer. Here each plugin is
given the text that the last one left, so that two redactors both apply.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from token_optimizer import diagnostics
from token_optimizer.errors import TokenOptimizerError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import Decision, ToolResult
from token_optimizer.values.surface import Surface

HOOKS = ("tools_post_execute", "tools_ptc_dispatch_log")
_BLOCKED = "[The tool ran, but the plugin '{}' withheld its result.]"
_FAILED = "[The tool ran, but its result is withheld: the plugin '{}' failed while checking it.]"


class Waterfall:
    """Runs first, calls the other plugins in turn, and returns their combined decision.

    Hook wrappers see that one decision.
    """

    def __init__(self, context: Context, withholding: set[str]) -> None:
        """`withholding` names the rows whose failure withholds the result."""
        self._context, self._withholding = context, withholding

    @hookimpl(tryfirst=True)
    def tools_post_execute(
        self, agent: Agent | None, result: ToolResult, surface: Surface
    ) -> Decision:
        return self._run("tools_post_execute", agent=agent, result=result, surface=surface)

    @hookimpl(tryfirst=True)
    def tools_ptc_dispatch_log(self, agent: Agent | None, result: ToolResult) -> Decision:
        return self._run("tools_ptc_dispatch_log", agent=agent, result=result)

    def _run(self, hook: str, **given: Any) -> Decision:
        decision = Decision()
        for each in reversed(getattr(self._context.hook, hook).get_hookimpls()):
            if each.plugin is self or each.wrapper or each.hookwrapper:
                continue
            try:
                answer = _checked(each.function(*(given[name] for name in each.argnames)))
            except Exception as error:
                self._report(given["agent"], hook, error)
                if each.plugin_name not in self._withholding:
                    continue
                answer = Decision("block", _FAILED.format(each.plugin_name))
            if answer is None:
                continue
            if answer.kind == "block":
                text = answer.content or _BLOCKED.format(each.plugin_name)
                answer = replace(answer, content=text, reason=answer.reason or "withheld")
            if answer.content is not None:
                given["result"] = replace(given["result"], text=answer.content, blocks=())
            decision = _joined(decision, answer)
        return decision

    def _report(self, agent: Agent | None, hook: str, error: Exception) -> None:
        if agent:
            self._context.fail(agent, hook, error)
        else:
            self._context.warn_once("a plugin failed", cause=diagnostics.describe(error))


def _checked(answer: object) -> Decision | None:
    if answer is None or (isinstance(answer, Decision) and isinstance(answer.content, str | None)):
        return answer
    raise TokenOptimizerError("a plugin answered with something other than a Decision with text")


def _joined(earlier: Decision, later: Decision) -> Decision:
    """Combine two plugins' decisions. The later text wins, and a block is never undone."""
    return replace(
        earlier if later.content is None else later,
        kind="block" if "block" in (earlier.kind, later.kind) else "accept",
        value=None if later.kind == "block" else later.value or earlier.value,
        additional_contexts=(*earlier.additional_contexts, *later.additional_contexts),
        spill=later.spill or earlier.spill,
    )
