"""The result policy: which results may be reduced, and the order of archiving and publishing.

The profile's own plugin says what the shorter text is.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

from token_optimizer.context import Context
from token_optimizer.hookspecs import hookimpl
from token_optimizer.reducers.marker import is_marked, mark
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import (
    MAX_RESULT_CHARS,
    RETRIEVAL_TOOLS,
    Decision,
    Kept,
    Shortened,
    ToolResult,
)
from token_optimizer.values.surface import Surface

Waterfall = Generator[None, Decision | None, Decision]
_ANY_ID = "sha256:" + "0" * 64


class ResultPolicy:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl(wrapper=True)
    def tools_post_execute(
        self, agent: Agent | None, result: ToolResult, surface: Surface
    ) -> Waterfall:
        decision = (yield) or Decision()
        if agent is None or result.nested or _is_decided(decision):
            return decision
        if result.is_error and _keeps_error(agent, result):
            return replace(decision, reason="error")
        if agent.settings.keeps(result.tool):
            return replace(decision, reason="keep-tools")
        return self._decide(agent, result, surface, decision, "result")

    @hookimpl(wrapper=True)
    def tools_ptc_dispatch_log(self, agent: Agent | None, result: ToolResult) -> Waterfall:
        decision = (yield) or Decision()
        if agent is None or agent.settings.keeps(result.tool):
            return decision
        logged = result if decision.content is None else replace(result, text=decision.content)
        return self._decide(agent, logged, Surface(), decision, "dispatch")

    def _decide(
        self, agent: Agent, result: ToolResult, surface: Surface, decision: Decision, label: str
    ) -> Decision:
        size = len(result.text)
        if size > MAX_RESULT_CHARS:
            self._context.warn_once("a result is too large to reduce", limit=MAX_RESULT_CHARS)
        if reason := _exemption(agent, result):
            return replace(decision, reason=reason)
        mode = agent.settings.marker_mode(size)
        try:
            verdict: Shortened | Kept = self._context.hook.result_reduce(
                agent=agent, result=result, surface=surface
            ) or Kept("profile-policy")
            if isinstance(verdict, Kept):
                return replace(decision, reason=verdict.reason)
            if mark(verdict.text, _ANY_ID, mode, size) is None:
                return replace(decision, reason="no-valid-reduction")
            spill = self._context.archive(agent, result.text)
        except Exception as error:
            self._context.fail(agent, "result-policy", error)
            return replace(decision, reason="failure")
        self._mirror(agent, result, label)
        return replace(
            decision,
            content=mark(verdict.text, spill, mode, size),
            spill=spill,
            mode=mode,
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


def _is_decided(decision: Decision) -> bool:
    return decision.kind != "accept" or decision.content is not None or decision.value is not None


def _keeps_error(agent: Agent, result: ToolResult) -> bool:
    """Some hosts flag every failing test run, so `lean` does reduce an error that is large."""
    profile, large = agent.settings["profile"], agent.settings["largeResultChars"]
    return bool(profile == "classic" or (profile == "lean" and len(result.text) < large))


def _exemption(agent: Agent, result: ToolResult) -> str | None:
    """Why no profile may touch this result, if none may."""
    if result.tool in RETRIEVAL_TOOLS:
        return "retrieval"
    if result.has_media:
        return "not-text"
    if len(result.text) < agent.settings["smallResultChars"]:
        return "small"
    if len(result.text) > MAX_RESULT_CHARS:
        return "too-large"
    return "already-reduced" if is_marked(result.text) else None
