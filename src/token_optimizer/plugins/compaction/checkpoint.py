"""The checkpoint: one user message that replaces old messages, and what to archive for it.

It holds a summary, the user's own words, and the id of a transcript of all that it replaces.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from token_optimizer.reducers.placeholders import continuing, short
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node, spill_id
from token_optimizer.values.plans import Edit

FORM = "checkpoint"
OPEN, CLOSE = "<compacted-summary>", "</compacted-summary>"
_PREAMBLE = (
    "The conversation so far was shortened to save space. Treat what follows as known, and carry "
    "on with the work. Nothing was lost: search the earlier messages with "
    'retrieve_spill(spillId="{spill}", query=...), where each tool result has an id of its own.'
)
_WORDS_HEADING = "Word for word, the user's messages and the tool output that is always kept"
_SOME_LEFT_OUT = " (some are only in the archive)"
_TAG = re.compile(r"<(?=/?(?:user|tool-output|compacted-summary)>)")


@dataclass(frozen=True)
class Checkpoint:
    """All of a checkpoint but its summary. Archive `originals` before anything names them."""

    keys: tuple[str, ...]
    spill: str
    words: tuple[str, ...]
    left_out: bool
    originals: list[str]

    @classmethod
    def of(cls, agent: Agent, nodes: Sequence[Node], budget: int) -> Checkpoint:
        earlier = [node for node in nodes if node.form == FORM][:1]
        parts = [*(continuing(node.spill) for node in earlier), *map(_transcript, nodes)]
        originals = [transcript := "\n\n".join(parts)]
        originals += [node.text for node in nodes if node.role == "tool" and not node.spill]
        originals += [media.data for node in nodes for media in node.media]
        words, left_out = _carried(agent, nodes, budget, originals)
        left_out = left_out or any(_WORDS_HEADING + _SOME_LEFT_OUT in node.text for node in earlier)
        keys = tuple(node.key for node in nodes)
        return cls(keys, spill_id(transcript), words, left_out, originals)

    def edit(self, summary: str) -> Edit:
        parts = [_PREAMBLE.format(spill=self.spill)]
        if self.words:
            parts.append(_WORDS_HEADING + _SOME_LEFT_OUT * self.left_out + ":")
            parts += self.words
        parts.append(f"{OPEN}\n{bare(summary)}\n{CLOSE}")
        return Edit(self.keys, "\n\n".join(parts), FORM, self.spill, note=True, words=self.words)


def originals(agent: Agent, nodes: Sequence[Node]) -> list[str]:
    """All that a checkpoint of `nodes` may have archived, whatever its budget was."""
    return [*Checkpoint.of(agent, nodes, 0).originals, *_quotes(agent, nodes)]


def bare(summary: str) -> str:
    """A summary with our tags removed, since a model copies them from an earlier checkpoint."""
    return summary.replace(OPEN, "").replace(CLOSE, "").strip()


def summary_in(node: Node) -> str:
    """The summary that an earlier checkpoint holds."""
    return node.text.rpartition(OPEN)[2].removesuffix(CLOSE).strip() if node.form == FORM else ""


def _transcript(node: Node) -> str:
    heading: str = node.role
    if node.role == "tool":
        heading = f"result of {node.tool or 'a tool'}, whole as {node.original_id}"
    lines = [f"## {heading}", node.reasoning and f"[reasoning]\n{node.reasoning}", node.text]
    lines += [f"[{media.kind} attachment: {spill_id(media.data)}]" for media in node.media]
    lines += [f"[call {call.name}] {call.arguments}" for call in node.calls]
    return "\n".join(filter(None, lines))


def _carried(
    agent: Agent, nodes: Sequence[Node], budget: int, originals: list[str]
) -> tuple[tuple[str, ...], bool]:
    """The quotes that a checkpoint carries, in order, and whether any did not fit.

    The user's first message may take twice the budget. Then come the others from the newest back,
    then the results of `keepTools`. Only the first and the newest are shortened to fit.
    """
    count, quotes = agent.count, list(_quotes(agent, nodes))
    said = [at for at, quote in enumerate(quotes) if quote.startswith("<user>")]
    chosen: dict[int, str] = {}
    left = budget
    for at in dict.fromkeys([*said[:1], *reversed(said), *reversed(range(len(quotes)))]):
        quote, is_first = quotes[at], at in said[:1]
        if count(quote) > (room := 2 * budget if is_first else left) and at in (
            *said[:1],
            *said[-1:],
        ):
            half = len(quote) * room // count(quote) // 3
            originals.append(quote)
            gap = f"[chars {half}-{len(quote) - half} of {short(spill_id(quote))} omitted]"
            quote = f"{quote[:half]}\n{gap}\n{quote[-half:]}" if half > 20 else quote
        if count(quote) <= room:
            chosen[at], left = quote, max(left - count(quote), budget // 4 * is_first)
    return tuple(chosen[at] for at in sorted(chosen)), len(chosen) < len(quotes)


def _quotes(agent: Agent, nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        yield from node.words
        if node.role == "user" and not node.edited and node.text.strip():
            yield f"<user>\n{node.text}\n</user>"
        elif node.role == "tool" and not node.edited and agent.settings.keeps(node.tool):
            # This goes into a user message, so only `keepTools` qualifies, and our tags are
            # escaped.
            yield f"<tool-output>\n{_TAG.sub('&lt;', f'{node.tool}: {node.text}')}\n</tool-output>"
