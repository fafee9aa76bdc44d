"""Claude Code's logs: a forest of records, each naming its parent.

A compaction or a sub-agent starts a new tree, and a rewind starts a branch. Parallel calls fork the
tree too, so the pieces of a reply and the results of its calls are gathered by id, not by path.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from token_optimizer.replay.logs.messages import convert, merge
from token_optimizer.replay.logs.recording import (
    Draft,
    Json,
    Reply,
    billed,
    optional_text,
    seconds,
)


@dataclass(eq=False)
class _Answer:
    """A reply of the model, logged one block to a record."""

    reply: Reply
    pieces: list[Json] = field(default_factory=list)


@dataclass(eq=False)
class _Node:
    parent: "_Node | None" = field(repr=False)
    tree: int
    messages: list[Json] = field(default_factory=list)
    answer: _Answer | None = None


def recognises(record: Any) -> bool:
    """Whether `record` is one of Claude Code's."""
    marks = ("parentUuid", "leafUuid", "sessionId", "parent_tool_use_id", "isSnapshotUpdate")
    return isinstance(record, dict) and "type" in record and any(key in record for key in marks)


def read(records: Iterable[Json]) -> Iterator[Draft]:
    """A draft for each tree, along the branch that was answered last."""
    forest = _Forest()
    for record in records:
        forest.add(record)
    return map(forest.draft, forest.tips.values())


class _Forest:
    def __init__(self) -> None:
        self.tips: dict[int, _Node] = {}
        self._nodes: dict[tuple[str, str], _Node] = {}
        self._latest: dict[str, _Node] = {}
        self._answers: dict[tuple[int, str], _Answer] = {}
        self._in_tree: defaultdict[int, list[_Answer]] = defaultdict(list)
        self._results: dict[str, Json] = {}
        self._left_out: defaultdict[int, Counter[str]] = defaultdict(Counter)
        #: By tree, what its compaction kept of the tree before: the first node and the last.
        self._kept: dict[int, tuple[_Node, _Node]] = {}
        self._resumes: dict[_Node, str] = {}

    def add(self, record: Json) -> None:
        sidechain = record.get("isSidechain") and (record.get("agentId") or "sidechain")
        agent = str(sidechain or record.get("parent_tool_use_id") or "")
        if "uuid" not in record and "message" not in record:
            return
        key = (agent, record.get("uuid") or str(len(self._nodes)))
        if key in self._nodes:  # A resumed session writes its history again.
            return
        parent = self._parent(agent, record)
        node = _Node(parent, parent.tree if parent else len(self._nodes))
        self._nodes[key] = self._latest[agent] = node
        match record:
            case {"isApiErrorMessage": True} | {"message": {"model": "<synthetic>"}}:
                pass  # Written by the harness; no request was paid for.
            case {"type": "assistant"}:
                self._add_answer(node, record)
            case {"type": "user"}:
                for message in convert(record["message"], self._left_out[node.tree]):
                    if message["role"] == "tool":
                        self._results[message["tool_call_id"]] = message
                    else:
                        node.messages.append(message)
            case {"compactMetadata": {"preservedSegment": dict(segment)}}:
                head, tail = (
                    self._nodes.get((agent, segment[k])) for k in ("headUuid", "tailUuid")
                )
                if head and tail:
                    self._kept[node.tree] = (head, tail)
                    self._resumes[tail] = segment["anchorUuid"]

    def _parent(self, agent: str, record: Json) -> _Node | None:
        """The named parent, or the agent's previous record where the log has lost the link."""
        named = record.get("parentUuid", "")
        if named is None or record.get("subtype") == "compact_boundary":
            return None
        parent = self._nodes.get((agent, named))
        if parent in self._resumes:
            parent = self._nodes.get((agent, self._resumes[parent]))
        return parent or self._latest.get(agent)

    def _add_answer(self, node: _Node, record: Json) -> None:
        logged = record["message"]
        key = (node.tree, logged.get("id") or str(len(self._nodes)))
        if key not in self._answers:
            names = optional_text(logged.get("model")), optional_text(logged.get("id"))
            self._answers[key] = _Answer(Reply(None, seconds(record.get("timestamp")), *names))
            self._in_tree[node.tree].append(self._answers[key])
        node.answer = answer = self._answers[key]
        # Each record has the usage so far, and the output grows until the last.
        usage, earlier = billed(logged.get("usage")), answer.reply.usage
        if usage and (earlier is None or usage.output >= earlier.output):
            answer.reply = replace(answer.reply, usage=usage)
        node.answer.pieces += convert({**logged, "role": "assistant"}, self._left_out[node.tree])
        self.tips[node.tree] = node

    def draft(self, tip: _Node) -> Draft:
        path = _path(None, tip)
        answers = dict.fromkeys(node.answer for node in path if node.answer)
        if tip.tree in self._kept:
            # The boundary comes first, then the summary, then what was kept.
            path[2:2] = _path(*self._kept[tip.tree])
        models = Counter(answer.reply.model for answer in answers)
        draft = Draft("claude-code", model=models.most_common(1)[0][0])
        draft.left_out = self._left_out[tip.tree]
        draft.other_replies = [a.reply for a in self._in_tree[tip.tree] if a not in answers]
        draft.left_out["rewound replies"] = len(draft.other_replies)
        seen = set()
        for node in path:
            draft.add(node.messages)
            if node.answer and node.answer not in seen:
                seen.add(node.answer)
                message = merge(node.answer.pieces)
                draft.add([message], node.answer.reply if node.answer in answers else None)
                ids = [call["id"] for call in message.get("tool_calls", [])]
                draft.add(self._results[call_id] for call_id in ids if call_id in self._results)
        return draft


def _path(first: _Node | None, last: _Node) -> list[_Node]:
    """The nodes from `first`, or from the root, down to `last`."""
    path = [last]
    while path[-1] is not first and (parent := path[-1].parent):
        path.append(parent)
    return path[::-1]
