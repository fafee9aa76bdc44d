"""The result policy: which results may be reduced, and the order of archiving and publishing.

The profile's own plugin says what the shorter text is.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.reducers.marker import is_marked, mark, mark_classic
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import (
    MAX_RESULT_CHARS,
    Decision,
    Kept,
    Shortened,
    ToolResult,
    is_retrieval,
)
from token_optimizer.values.surface import Surface

Wrapper = Generator[None, Decision | None, Decision]
_ANY_ID = "sha256:" + "0" * 64


class ResultPolicy:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl(wrapper=True)
    def tools_post_execute(
        self, agent: Agent | None, result: ToolResult, surface: Surface
    ) -> Wrapper:
        decision = (yield) or Decision()
        if agent is None or result.nested or decision.kind != "accept":
            return decision
        profile, replaced = agent.settings["profile"], decision.content is not None
        if decision.value is not None or (profile != "lean" and (replaced or result.replaced)):
            return decision
        if profile == "classic" and result.is_error:
            return replace(decision, reason="error")
        if agent.settings.keeps(result.tool):
            return decision if replaced else replace(decision, reason="keep-tools")
        return self._decide(agent, result, surface, decision, "result")

    @hookimpl(wrapper=True)
    def tools_ptc_dispatch_log(self, agent: Agent | None, result: ToolResult) -> Wrapper:
        decision = (yield) or Decision()
        if agent is None or agent.settings.keeps(result.tool):
            return decision
        return self._decide(agent, result, Surface(), decision, "dispatch")

    def _decide(
        self, agent: Agent, result: ToolResult, surface: Surface, decision: Decision, label: str
    ) -> Decision:
        def left(reason: str) -> Decision:
            return decision if decision.content is not None else replace(decision, reason=reason)

        # What another plugin left is the original from here on, so a secret is never archived.
        if decision.content is not None:
            result = replace(result, text=decision.content, blocks=())
        elif result.blocks and agent.settings["profile"] == "classic":
            result = replace(result, text="".join(result.blocks))
        if len(result.text) > MAX_RESULT_CHARS:
            self._context.warn_once("a result is too large to reduce", limit=MAX_RESULT_CHARS)
        if reason := _exemption(agent, result):
            return left(reason)
        try:
            verdict: Shortened | Kept = self._context.hook.result_reduce(
                agent=agent, result=result, surface=surface
            ) or Kept("profile-policy")
            if isinstance(verdict, Kept):
                return left(verdict.reason)
            if _marked(agent, result, verdict, _ANY_ID) is None:
                return left("no-valid-reduction")
            spill = self._context.archive(agent, result.text)
        except Exception as error:
            self._context.fail(agent, "result-policy", error)
            return left("failure")
        self._mirror(agent, result, label)
        return replace(
            decision,
            content=_marked(agent, result, verdict, spill),
            spill=spill,
            mode=agent.settings.marker_mode(len(result.text)),
            reason=verdict.reducer,
            needs=verdict.needs,
        )

    def _mirror(self, agent: Agent, result: ToolResult, label: str) -> None:
        tool = result.tool
        self._context.ask(
            agent,
            "spill_store_save",
            owner={"sessionId": agent.id},
            source={"kind": "tool", "toolName": tool, "callId": result.call_id, "label": label},
            suggested_name=f"{tool}.txt" if label == "result" else f"{tool}-dispatch.txt",
            content=result.text,
        )


def _marked(agent: Agent, result: ToolResult, verdict: Shortened, spill: str) -> str | None:
    """The text to show, or None if it is no shorter than the result."""
    size = len(result.text)
    if agent.settings["profile"] == "classic":
        return mark_classic(verdict.text, spill, agent.settings.marker_mode(size), size)
    marked = mark(verdict.text, spill, verdict.complete)
    return marked if len(marked) < size else None


def _exemption(agent: Agent, result: ToolResult) -> str | None:
    """Why no profile may touch this result, if none may."""
    if is_retrieval(result.tool):
        return "retrieval"
    if result.has_media and agent.settings["profile"] != "lean":
        return "not-text"
    if len(result.text) < agent.settings["smallResultChars"]:
        return "small"
    if len(result.text) > MAX_RESULT_CHARS:
        return "too-large"
    return "already-reduced" if is_marked(result.text) else None
