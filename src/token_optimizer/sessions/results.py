"""Deciding how each new result is first shown, and restoring pointers that lose their target.

A *pointer* is a result whose text refers to an earlier copy in the prompt instead of repeating it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from token_optimizer.reducers.arguments import command_or_file
from token_optimizer.sessions.conversation import Conversation
from token_optimizer.sessions.decisions import Rewrite
from token_optimizer.sessions.history import rewritten
from token_optimizer.settings import SWITCHED_OFF
from token_optimizer.values import Agent, Decision, Edit, Node, Surface, ToolResult, events
from token_optimizer.values.messages import FRESH, RESTORED

_LEAST_NAMED_TOKENS = 100
"""A smaller result is not cut by itself, so the log need not keep its command."""


def first_form(
    conversation: Conversation, agent: Agent, node: Node, result: ToolResult, hindrance: str = ""
) -> Rewrite | None:
    """What was decided about a result or, if it is new, what `tools/post-execute` decides.

    `hindrance`, if given, is the reason why our own policy must not run. Other plugins are still
    asked, since they may be hiding a secret.
    """
    log, surface = conversation.log, conversation.surface
    for known in (log.decisions.results, log.unstored):
        if node.key in known:
            rewrite = known[node.key]
            return rewrite if rewrite and all(_shows(surface, k) for k in rewrite.needs) else None
    asking = replace(agent, settings=agent.settings.resumed(SWITCHED_OFF)) if hindrance else agent
    decision, rewrite = _decide(conversation, asking, result, surface), None
    data: events.Result = {
        "key": node.key,
        "tool": result.tool,
        "reason": decision.reason,
        "originalChars": len(node.text),
        "tokensBefore": node.tokens,
        "tokensAfter": node.tokens,
        "exact": agent.counter.exact,
    }
    blocked = decision.kind == "block"
    if isinstance(text := decision.content, str) and (blocked or text != node.text):
        edit = Edit((node.key,), text, decision.reason or "plugin", decision.spill)
        rewrite = Rewrite.of(
            replace(edit, needs=decision.needs, keeps_media=not blocked), [node], FRESH
        )
        data["mode"], data["savedChars"] = decision.mode, len(node.text) - len(text)
        data["tokensAfter"] = rewritten(node, rewrite, text, agent).tokens
        data["edit"] = rewrite.stored()
    elif hindrance:
        data["reason"] = hindrance
    if node.tokens >= _LEAST_NAMED_TOKENS and (subject := command_or_file(result.arguments)):
        data["subject"] = subject
    log.record(events.RESULT, data)
    return rewrite


def restorations(
    conversation: Conversation, agent: Agent, edits: Sequence[Edit] = ()
) -> tuple[Edit, ...]:
    """Edits that give the text back to each pointer whose target is gone, or goes with `edits`.

    A target can go with no edit of ours, when the caller removes it from the history.
    """
    surface, edited = conversation.surface, {key for edit in edits for key in edit.keys}
    pointers = surface.view(_Pointers)
    losing = (node for _, node in pointers.sound if not edited.isdisjoint(node.needs))
    dangling = (node for _, node in pointers.dangling)
    keys = {node.key for node in [*dangling, *(losing if edited else ())]} - edited
    restored, after = [], Surface()
    for node in surface if keys else ():
        if node.key in edited:
            node = replace(node, version=FRESH + 1, form="", memo={})
        elif node.key in keys and (text := conversation.original(node, agent)):
            decision = _decide(conversation, agent, replace(ToolResult.of(node), text=text), after)
            text, needs = decision.content or text, decision.needs
            restored.append(Edit((node.key,), text, RESTORED, node.spill, needs=needs))
            node = replace(node, text=text, form=RESTORED, memo={})
        after.append(node)
    return tuple(restored)


def _decide(
    conversation: Conversation, agent: Agent, result: ToolResult, surface: Surface
) -> Decision:
    asked = {"agent": agent, "result": result, "surface": surface}
    return conversation.context.ask_each(agent, "tools_post_execute", **asked) or Decision()


def _shows(surface: Surface, key: str) -> bool:
    position = surface.position(key)
    return position is not None and surface[position].is_current


class _Pointers:
    """The results that point to another, with their positions."""

    def __init__(self) -> None:
        self.sound: list[tuple[int, Node]] = []
        self.dangling: list[tuple[int, Node]] = []
        self._shown: dict[str, int] = {}

    def add(self, position: int, node: Node) -> None:
        if node.needs:
            is_sound = all(key in self._shown for key in node.needs)
            (self.sound if is_sound else self.dangling).append((position, node))
        if node.is_current:
            self._shown[node.key] = position

    def rewind(self, position: int) -> None:
        for pointers in (self.sound, self.dangling):
            while pointers and pointers[-1][0] >= position:
                pointers.pop()
        while self._shown and next(reversed(self._shown.values())) >= position:
            self._shown.popitem()
