"""Making a request fit without a summary: `mask`, `fold` and `clip`.

Each removes more than the one before.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from token_optimizer.plugins.compaction.checkpoint import Checkpoint, summary_in
from token_optimizer.plugins.compaction.policy import Range
from token_optimizer.reducers import placeholders
from token_optimizer.reducers.instructions import with_reminders
from token_optimizer.reducers.marker import mark
from token_optimizer.values.messages import Node
from token_optimizer.values.plans import Edit, Plan, Step

Archive = Callable[[Sequence[str]], list[str]]

COMPONENTS = ("mask", "fold", "clip")

_OUTLINE = "No summary was written. The last steps before this point were:"
_OUTLINE_LINE_CHARS = 200
_LEAST_CLIPPED_TOKENS = 300


def mask(step: Step, old: Range, needed: int, archive: Archive) -> Plan | None:
    """Put placeholders in place of the old results, if that alone frees `needed` tokens."""
    agent = step.agent
    results = [node for node in old.nodes if node.role == "tool" and agent.may_age(node)]
    edits, freed = [], 0
    for node in results:
        spill = node.original_id
        placeholder = placeholders.for_result(placeholders.result(spill, node.baseline))
        text = with_reminders(placeholder, node.text)
        before = agent.cost(node.text) if node.media else node.tokens
        if node.is_current and before > 2 * agent.cost(text):
            edits.append((node, Edit((node.key,), text, "aged", spill)))
            freed += before - agent.cost(text)
    if freed < needed:
        return None
    archive([node.text for node, _ in edits if not node.spill])
    return Plan("mask", tuple(edit for _, edit in edits))


def fold(
    step: Step, old: Range, checkpoint: Checkpoint, budget: int, archive: Archive
) -> Plan | None:
    """Replace the old range with a checkpoint that lists its last steps in place of a summary."""
    count = step.agent.count
    earlier = "".join(map(summary_in, old.nodes)).partition(_OUTLINE)[0].strip()
    earlier = earlier if count(earlier) <= budget else ""
    outline: list[str] = []
    room = min(budget, old.tokens // 10)
    for line in (line for node in reversed(old.nodes) for line in reversed(_steps(node))):
        if (room := room - count(line)) < 0:
            break
        outline.append(line)
    edit = checkpoint.edit("\n".join([earlier, _OUTLINE, *reversed(outline)]))
    if step.agent.cost(edit.text) >= old.tokens:
        return None
    archive(checkpoint.originals)
    return Plan("fold", (edit,))


def clip(step: Step, needed: int, archive: Archive) -> Plan | None:
    """Cut the middle out of the largest results, the newest included, down to one common size."""
    # Skip pointers. One gets its text back when its target is clipped, and can be clipped then.
    results = [n for n in step.surface if n.role == "tool" and n.text and not n.needs]
    results.sort(key=lambda node: node.tokens, reverse=True)
    total = size = 0
    for count, node in enumerate(results, 1):
        total += node.tokens
        size = max(_LEAST_CLIPPED_TOKENS, (total - needed) // count)
        if count == len(results) or results[count].tokens <= size:
            break
    edits = [_clipped(step, node, size, archive) for node in results if node.tokens > size * 1.1]
    return Plan("clip", tuple(filter(None, edits))) if any(edits) else None


def _clipped(step: Step, node: Node, tokens: int, archive: Archive) -> Edit | None:
    text, spill = node.text, archive([node.text])[0]
    agent, fixed = step.agent, node.tokens - step.agent.cost(node.text)
    room = tokens - fixed - agent.cost(mark("", spill))
    half = max(0, len(text) * room // (node.tokens - fixed) * 9 // 20)
    gap = f"[chars {half}-{len(text) - half} omitted]"
    marked = mark(with_reminders(f"{text[:half]}\n{gap}\n{text[len(text) - half :]}", text), spill)
    if fixed + agent.cost(marked) >= node.tokens:
        return None
    return Edit((node.key,), marked, "clipped", node.spill or spill)


def _steps(node: Node) -> list[str]:
    said = [node.text] if node.role == "assistant" and node.text.strip() else []
    lines = [*said, *(f"{call.name} {call.arguments}" for call in node.calls)]
    short = (" ".join(line[: _OUTLINE_LINE_CHARS + 1].split()) for line in lines)
    return [
        f"- {text}{'...' * (len(line) > _OUTLINE_LINE_CHARS)}"
        for text, line in zip(short, lines, strict=True)
    ]
