"""What an aged exchange leaves behind: ids, and whatever of use the request shows nowhere else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from token_optimizer.plugins.history.exchanges import Exchange, is_large
from token_optimizer.reducers import arguments, placeholders
from token_optimizer.reducers.instructions import carries_instruction, with_reminders
from token_optimizer.reducers.placeholders import mentioning, short, unseen
from token_optimizer.reducers.repeats import without_numbers
from token_optimizer.reducers.signs import failing
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Call, Node, spill_id
from token_optimizer.values.plans import Edit
from token_optimizer.values.surface import Surface

FORM = "aged"
_HEADING = "[Your earlier steps, archived as arguments → result, with excerpts]"
_NAMES_SHARE = 0.15
_PATH_CHARS = 8000
_STATUS_CHARS = 400
"""A result this short is a report on its call, and one that tells of a failure stays in sight."""


@dataclass
class Draft:
    """Edits, and the texts to archive before they are made."""

    edits: list[Edit] = field(default_factory=list)
    originals: list[str] = field(default_factory=list)


def goes_whole(agent: Agent, surface: Surface, exchange: Exchange) -> bool:
    """Whether the calls go with their results. A placeholder in arguments would be imitated."""
    return (
        exchange.has_large_arguments
        and surface.can_cut(exchange.start)
        and surface.can_cut(exchange.end)
        and not any(node.media for node in exchange.nodes)
        and all(any(r.call in node.calls for node in exchange.nodes) for r in exchange.results)
        and all(agent.may_hide(node) and not _must_show(node) for node in exchange.results)
    )


def leaving(agent: Agent, surface: Surface, exchange: Exchange) -> list[Node]:
    """The nodes that ageing the exchange would replace."""
    if goes_whole(agent, surface, exchange):
        return exchange.nodes
    return [node for node in exchange.results if is_large(node) and agent.may_hide(node)]


class Digests:
    """Writes the placeholders of one batch, so that nothing is said twice."""

    def __init__(self, staying: Iterable[Node]) -> None:
        self._seen: set[str] = set()
        for node in staying:
            if "shows" not in node.memo:
                text = _all_text(node)
                lines = placeholders.telling(without_numbers(text.split("\n")))
                node.memo["shows"] = lines.union(_names(node))
            self._seen |= node.memo["shows"]

    def draft(self, nodes: list[Node]) -> Draft:
        draft = Draft()
        if nodes[0].role == "assistant":
            text = "\n".join(self._entries(nodes, draft))
            draft.edits.append(Edit(tuple(node.key for node in nodes), text, FORM, note=True))
            return draft
        for node in nodes:
            spill = _archived(node, draft)
            text = placeholders.for_result(spill, self._mentions(node))
            draft.edits.append(Edit((node.key,), with_reminders(text, node.text), FORM, spill))
        return draft

    def _entries(self, nodes: list[Node], draft: Draft) -> Iterator[str]:
        """A note is a user message, so of a tool's text it holds single words and no sentences."""
        for node in (node for node in nodes if node.role == "assistant"):
            if node.reasoning:
                draft.originals.append(node.reasoning)
                yield f"- Reasoning {short(spill_id(node.reasoning))}"
            if node.text.strip():
                yield f"- You said: {node.text}"
            for call in node.calls:
                draft.originals.append(call.arguments)
                results = [each for each in nodes if each.call == call]
                yield from self._call(call, results, draft)

    def _call(self, call: Call, results: list[Node], draft: Draft) -> Iterator[str]:
        lines = placeholders.excerpt(arguments.lasting_lines(call.parsed), self._seen)
        shown = "\n".join(lines)
        names = placeholders.names("\n".join(each.text for each in arguments.fields(call.parsed)))
        self._seen.update(name for name in names if name in shown)
        mentions = unseen(names, self._seen, int(_NAMES_SHARE * len(call.arguments)))
        mentions += [mention for result in results for mention in self._mentions(result)]
        subject = arguments.subject(call.parsed)
        named = [] if any(subject.strip("…") in line for line in lines[:4]) else [subject]
        ids = [spill_id(call.arguments), *(_archived(result, draft) for result in results)]
        yield " ".join(["-", call.name, *named, " → ".join(map(short, ids))]) + mentioning(mentions)
        yield from lines if lines != ["…"] else ()

    def _mentions(self, node: Node) -> list[str]:
        paths = unseen(placeholders.paths(node.text), self._seen, _PATH_CHARS)
        self._seen.update(placeholders.names(" ".join(paths)) if paths else ())
        share = _NAMES_SHARE if node.is_current else 1
        return paths + unseen(_names(node), self._seen, max(60, int(share * len(node.text))))


def gather(surface: Surface, edits: Sequence[Edit]) -> tuple[Edit, ...]:
    """The edits of a batch, in order, with neighbouring notes joined under one heading."""
    joined: list[Edit] = []
    for edit in edits:
        last = joined[-1] if joined and joined[-1].note and edit.note else None
        if last and surface.position(edit.keys[0]) == (surface.position(last.keys[-1]) or 0) + 1:
            joined[-1] = replace(last, keys=last.keys + edit.keys, text=f"{last.text}\n{edit.text}")
        else:
            joined.append(replace(edit, text=f"{_HEADING}\n{edit.text}") if edit.note else edit)
    return tuple(joined)


def _must_show(result: Node) -> bool:
    failed = result.is_error or (len(result.text) < _STATUS_CHARS and failing(result.text))
    return failed or carries_instruction(result.text)


def _archived(result: Node, draft: Draft) -> str:
    if not result.spill:
        draft.originals.append(result.text)
    return result.original_id


def _all_text(node: Node) -> str:
    written = (
        line
        for call in node.calls
        for each in arguments.fields(call.parsed)
        for line in each.written()
    )
    return "\n".join([node.text, *written])


def _names(node: Node) -> list[str]:
    if "names" not in node.memo:
        node.memo["names"] = placeholders.names(_all_text(node))
    return list(node.memo["names"])
