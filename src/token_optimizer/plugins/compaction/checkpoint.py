"""The one user message that stands in for a range, and the archiving that comes before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from token_optimizer.reducers.classic import clip
from token_optimizer.reducers.instructions import is_instruction
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node, spill_id
from token_optimizer.values.plans import Edit

Archive = Callable[[Sequence[str]], list[str]]

FORM = "checkpoint"
OPEN, CLOSE = "<compacted-summary>", "</compacted-summary>"
_PREAMBLE = (
    "The conversation so far was shortened to save space. Treat what follows as known, and carry "
    "on with the work. Nothing was lost: the full earlier messages and tool results can be "
    'searched with retrieve_spill(spillId="{spill}", query=...).'
)


@dataclass(frozen=True)
class Checkpoint:
    """All of a checkpoint but its summary. Making one archives the range."""

    keys: tuple[str, ...]
    spill: str
    words: tuple[str, ...]
    left_out: int

    @classmethod
    def of(cls, agent: Agent, nodes: Sequence[Node], budget: int, archive: Archive) -> Checkpoint:
        results = [node.text for node in nodes if node.role == "tool" and not node.spill]
        attachments = [media.data for node in nodes for media in node.media]
        spill, *_ = archive(["\n\n".join(map(_transcript, nodes)), *results, *attachments])
        return cls(tuple(node.key for node in nodes), spill, *_carried(agent, nodes, budget))

    def edit(self, summary: str) -> Edit:
        parts = [_PREAMBLE.format(spill=self.spill)]
        if self.words:
            rest = f" ({self.left_out} more are only in the archive)" if self.left_out else ""
            parts.append(f"The user's messages and standing instructions, word for word{rest}:")
            parts += self.words
        parts.append(f"{OPEN}\n{summary.replace(OPEN, '').replace(CLOSE, '').strip()}\n{CLOSE}")
        return Edit(self.keys, "\n\n".join(parts), FORM, self.spill, note=True, words=self.words)


def summary_in(node: Node) -> str:
    """The summary that an earlier checkpoint holds."""
    return node.text.rpartition(OPEN)[2].removesuffix(CLOSE).strip() if node.form == FORM else ""


def instructs(agent: Agent, result: Node) -> bool:
    """Whether a result stays in sight for as long as there is room."""
    return agent.settings.keeps(result.tool) or is_instruction(result.text)


def _transcript(node: Node) -> str:
    heading: str = node.role
    if node.role == "tool":
        heading = f"result of {node.tool or 'a tool'}, whole as {node.spill or spill_id(node.text)}"
    lines = [f"## {heading}", node.reasoning and f"[reasoning]\n{node.reasoning}", node.text]
    lines += [f"[{media.kind} attachment: {spill_id(media.data)}]" for media in node.media]
    lines += [f"[call {call.name}] {call.arguments}" for call in node.calls]
    return "\n".join(filter(None, lines))


def _carried(agent: Agent, nodes: Sequence[Node], budget: int) -> tuple[tuple[str, ...], int]:
    """The words to carry, in order, and how many did not fit.

    The user's first message has first claim, then the others from the newest back, then results
    that carry instructions. Only the first and the newest are shortened rather than left out.
    """
    quotes = list(_quotes(agent, nodes))
    said = [at for at, quote in enumerate(quotes) if quote.startswith("<user>")]
    claims = [*said[:1], *reversed(said), *reversed(range(len(quotes)))]
    chosen: dict[int, str] = {}
    for at in dict.fromkeys(claims):
        quote = quotes[at]
        if (tokens := agent.counter.count(quote)) > budget and at in (*said[:1], *said[-1:]):
            half = len(quote) * budget // tokens // 3
            quote = clip(quote, half, half) if half > 20 else quote
            tokens = agent.counter.count(quote)
        if tokens <= budget:
            chosen[at], budget = quote, budget - tokens
    return tuple(chosen[at] for at in sorted(chosen)), len(quotes) - len(chosen)


def _quotes(agent: Agent, nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        yield from node.words
        if node.role == "user" and not node.edited and node.text.strip():
            yield f"<user>\n{node.text}\n</user>"
        elif node.role == "tool" and not node.edited and instructs(agent, node):
            yield f"<result of {node.tool}>\n{node.text}\n</result>"
