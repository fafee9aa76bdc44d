"""Checking a plugin's plan, turning it into a stored cut, and carrying a cut out on the surface."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from token_optimizer.measure.cache import Outlook
from token_optimizer.sessions.decisions import Rewrite
from token_optimizer.sessions.history import rewritten
from token_optimizer.values import Agent, Edit, Node, Plan, Step, Surface, events
from token_optimizer.values.messages import ALONE, FRESH, WORDS


def fault(step: Step, edit: Edit, first: int) -> str | None:
    """Why `edit` would make the request invalid, or None. No node before `first` may be edited."""
    surface = step.surface
    found = [surface.position(key) for key in edit.keys]
    positions = [position for position in found if position is not None and position >= first]
    if not positions or len(positions) < len(found):
        return "names a node that it may not edit"
    if edit.note:
        return None if surface.can_remove(edit.keys) else "would part a call from its result"
    node = surface[positions[0]]
    is_result = len(positions) == 1 and node.role == "tool" and not (node.settled and not node.text)
    return None if is_result else "rewrites something other than one result's text"


def stored(
    step: Step, plan: Plan, outlook: Outlook, anchor: Callable[[list[Node]], Node]
) -> events.Cut:
    agent, surface = step.agent, step.surface
    last = agent.log.last(events.CUT)
    version = last.data["version"] + 1 if last else 1
    spans = [[surface.position(key) or 0 for key in edit.keys] for edit in plan.edits]
    sources = [[surface[position] for position in span] for span in spans]
    edits = [Rewrite.of(*pair, version) for pair in zip(plan.edits, sources, strict=True)]
    shown = (
        _replacement(edit, nodes, planned.text, agent)
        for edit, planned, nodes in zip(edits, plan.edits, sources, strict=True)
    )
    following = surface[max(span[-1] for span in spans) + 1 :]
    return {
        "version": version,
        "anchor": anchor([nodes[-1] for nodes in sources]).key,
        "component": plan.component,
        "details": dict(plan.details),
        "edits": [edit.stored() for edit in edits],
        "invalidates": agent.traits.reasoning == "bound",
        "reasoningThrough": plan.reasoning_through,
        "nextCut": plan.next_cut or next((n.key for n in following if n.role == "assistant"), None),
        "tokensBefore": sum(node.tokens for nodes in sources for node in nodes),
        "tokensAfter": sum(node.tokens for nodes in shown for node in nodes if node),
        "exact": agent.counter.exact,
        "cached": replace(step, cached=outlook.stored).cached_after(min(map(min, spans))),
        "baselineCached": outlook.baseline_stored,
    }


def apply(
    surface: Surface, cut: events.Cut, agent: Agent, original: Callable[[Node], str | None]
) -> None:
    """Apply a cut's edits, skipping those whose nodes are gone or already have the edit."""
    changed: dict[int, Node | None] = {}
    for rewrite in (Rewrite(**edit) for edit in cut["edits"]):
        found = [surface.position(key) for key in rewrite.keys]
        positions = [position for position in found if position is not None]
        if len(positions) < len(found) or (rewrite.note and not surface.can_remove(rewrite.keys)):
            continue
        nodes = [surface[position] for position in positions]
        text = original(nodes[0]) if rewrite.text is None else rewrite.text
        if text is not None and nodes[0].version < rewrite.version:
            changed |= zip(positions, _replacement(rewrite, nodes, text, agent), strict=True)
    if not changed:
        return
    first, through = min(changed), surface.position(cut["reasoningThrough"] or "") or 0
    invalidates = cut["invalidates"] and agent.traits.reasoning != "required"
    rest, lacks_reasoning, owed = [], False, 0
    for position, old in enumerate(surface[first:], first):
        if (node := changed.get(position, old)) is None:
            continue
        is_old = node.role == "assistant" and position < through
        if is_old and node.sealed:
            lacks_reasoning = not _needs_reasoning(surface, position)
        lacks_reasoning &= is_old
        if lacks_reasoning and node.only_reasoning:
            owed += node.baseline
            continue
        if lacks_reasoning and node.form != WORDS:
            node = _without_reasoning(node, agent, ALONE)
        elif invalidates and node.signed:
            node = _without_reasoning(node, agent, "unsigned")
        rest.append(replace(node, baseline=node.baseline + owed) if owed else node)
        owed = 0
    surface.rewind(first)
    for node in rest:
        surface.append(node)


def _needs_reasoning(surface: Surface, start: int) -> bool:
    """Whether the rest of this reply, or the result that ends it, needs its reasoning kept."""
    while start < len(surface) - 1 and surface[start].role == "assistant":
        if surface[start := start + 1].needs_reasoning:
            return True
    return False


def _replacement(rewrite: Rewrite, nodes: list[Node], text: str, agent: Agent) -> list[Node | None]:
    """What replaces each of `nodes`, or None. A note comes after any reply text that it keeps."""
    if not rewrite.note:
        return [rewritten(nodes[0], rewrite, text, agent)]
    baseline = sum(node.baseline for node in nodes)
    note = Node("user", key=rewrite.note_key, index=nodes[-1].index, baseline=baseline)
    shown: list[Node | None] = [
        _words(node, agent, rewrite.version) if node.key in rewrite.spoken else None
        for node in nodes
    ]
    shown[-1 if rewrite.spoken else 0] = rewritten(note, rewrite, text, agent)
    return shown


def _words(node: Node, agent: Agent, version: int) -> Node:
    bare = _without_reasoning(replace(node, calls=(), media=()), agent, WORDS)
    return replace(bare, version=version, baseline=0)


def _without_reasoning(node: Node, agent: Agent, form: str) -> Node:
    version = max(FRESH, node.version)
    bare = replace(node, signed=False, reasoning="", sealed="", form=form, version=version, memo={})
    return replace(bare, tokens=agent.tokens(bare))
