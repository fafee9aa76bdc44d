"""The caller's history, read once into nodes whose keys stay the same after any edit."""

from __future__ import annotations

import copy
import hashlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, count
from operator import ne
from typing import Any

from token_optimizer.providers.format import Format
from token_optimizer.sessions.decisions import Decisions, Rewrite
from token_optimizer.values import Agent, Call, Node
from token_optimizer.values.messages import Place, encode
from token_optimizer.values.results import is_retrieval


class Growing(list[Any]):
    """A history whose owner promises only to append to it, which saves comparing it each time."""


class History:
    """The caller's messages as nodes.

    A node's key is a digest of its original content, and a count of how often the same content came
    before.

    A caller may keep either its own messages or the prepared ones. Text that we wrote is traced
    back to what it replaced, so both give the same keys.
    """

    def __init__(self, format: Format, decisions: Decisions, log_format: int) -> None:
        self.nodes: list[Node] = []
        self.breakpoints: dict[str, tuple[int, ...]] = {}
        """The caller's cache markers as they are now, by the key of their node."""
        self._indexes: dict[str, int] = {}
        self._keys_reasoning = log_format > 1
        """Whether encrypted reasoning is part of a key. Sessions of log format 1 omit it."""
        self._format, self._decisions = format, decisions
        self._copies: list[Any] = []
        self._holds_objects = False
        self._names: list[list[str]] = []
        self._said: Counter[str] = Counter()
        self._calls: dict[str, list[Call]] = {}
        """The newest reply's unanswered calls, by id. Some providers give all calls one id."""
        self._asked: set[str] = set()

    def update(self, messages: Sequence[Any], agent: Agent) -> int:
        """Update the nodes to match `messages`. Returns how many leading nodes are unchanged."""
        same = min(len(messages), len(self._copies))
        for index in () if isinstance(messages, Growing) else self._changed(messages):
            if not self._refresh(index, messages[index], self._read(messages, index), agent):
                same = index
                break
        read = [self._read(messages, index) for index in range(same, len(messages))]
        if same < len(self._copies):
            self._forget(same)
        unchanged = len(self.nodes)
        for message, parts in zip(messages[same:], read, strict=True):
            self._append(message, parts, agent)
        return unchanged

    def index_of(self, key: str) -> int:
        return self._indexes[key]

    def name(self, node: Node, agent: Agent) -> Node:
        """Return `node` with the key, the tokens and the call that it would get if appended now."""
        return self._name(node, *self._trace(node), agent, None)

    def _changed(self, messages: Sequence[Any]) -> Iterator[int]:
        known = messages[: len(self._copies)]
        known = list(map(_fields, known)) if self._holds_objects else known
        try:
            if known == self._copies:
                return iter(())
            return iter(list(compress(count(), map(ne, known, self._copies))))
        except Exception:  # A message holds a value that cannot be compared, such as an array.
            return iter(range(min(len(messages), len(self._copies))))

    def _refresh(self, index: int, message: Any, parts: list[Node], agent: Agent) -> bool:
        """Update a message that kept its content, as when a cache marker has moved.

        Returns False if its content changed.
        """
        traces = list(map(self._trace, parts))
        if [digest for digest, _, _ in traces] != self._names[index]:
            return False
        start = bisect_left(self.nodes, index, key=lambda node: node.at.message if node.at else 0)
        olds = self.nodes[start : start + len(parts)]
        # We may have removed signed reasoning ourselves. A change to any other alters the token
        # count.
        if any(
            o.reasoning != n.reasoning and not (o.signed or n.signed)
            for o, n in zip(olds, parts, strict=True)
        ):
            return False
        for old, new, trace in zip(olds, parts, traces, strict=True):
            self._note_breakpoints(old.key, new)
            if (old.text, old.signed) != (new.text, new.signed):
                named = self._name(new, *trace, agent, old.at)
                self.nodes[old.index] = replace(named, key=old.key, index=old.index, call=old.call)
        self._copies[index] = self._remember(message)
        return True

    def _note_breakpoints(self, key: str, node: Node) -> None:
        if node.breakpoints:
            self.breakpoints[key] = node.breakpoints
        else:
            self.breakpoints.pop(key, None)

    def _remember(self, message: Any) -> Any:
        self._holds_objects |= not isinstance(message, dict)
        return copied(_fields(message))

    def _read(self, messages: Sequence[Any], index: int) -> list[Node]:
        try:
            return self._format.read(messages[index])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed: {error}"
            raise ValueError(f"message {index} {problem}") from error

    def _trace(self, node: Node) -> tuple[str, str, Rewrite | None]:
        """A node's digest, the hash of its first text, and the rewrite of ours that it shows."""
        text_hash = node.text_hash
        rewrite = self._decisions.form_of(node.call_id, text_hash) if node.role == "tool" else None
        text_hash = rewrite.hash if rewrite else text_hash
        fields = [node.role, node.call_id, text_hash, *(media.data for media in node.media)]
        fields += [field for call in node.calls for field in (call.id, call.name, call.arguments)]
        fields += [node.sealed] if node.only_reasoning and self._keys_reasoning else []
        return hashlib.sha256(encode("\0".join(fields))).hexdigest()[:16], text_hash, rewrite

    def _append(self, message: Any, parts: list[Node], agent: Agent) -> None:
        names = []
        for part, node in enumerate(parts):
            digest, text_hash, rewrite = self._trace(node)
            at = Place(len(self._copies), part, len(parts))
            node = self._name(node, digest, text_hash, rewrite, agent, at)
            names.append(digest)
            self.nodes.append(node)
            self._indexes[node.key] = node.index
            self._note_breakpoints(node.key, node)
            self._count(node, digest)
        self._copies.append(self._remember(message))
        self._names.append(names)

    def _name(
        self,
        node: Node,
        digest: str,
        text_hash: str,
        rewrite: Rewrite | None,
        agent: Agent,
        at: Place | None,
    ) -> Node:
        if node.role == "user":
            rewrite = self._decisions.note_of(text_hash, self._said[digest])
        call = next(iter(self._calls.get(node.call_id, ())), None) if node.role == "tool" else None
        tokens = agent.tokens(node)
        tools = [each.name for each in ([call] if call else node.calls)]
        only_retrieves = bool(tools) and all(map(is_retrieval, tools))
        named = replace(
            node,
            key=rewrite.note_key if rewrite and rewrite.note else f"{digest}.{self._said[digest]}",
            hash=text_hash,
            index=len(self.nodes),
            at=at,
            call=call,
            tokens=tokens,
            baseline=rewrite.baseline if rewrite else 0 if only_retrieves else tokens,
        )
        return rewritten(named, rewrite, node.text, agent) if rewrite else named

    def _count(self, node: Node, digest: str) -> None:
        if node.role == "user" and node.edited:
            note = self._decisions.note_of(node.hash, self._said[digest])
            keys = self._decisions.replaced_by(note) if note else ()
            self._said.update(key.partition(".")[0] for key in keys)
            if note and note.spoken:
                self._recognise_words(node.index, note)
        self._said[digest] += 1
        if node.role == "tool" and len(waiting := self._calls.get(node.call_id, [])) > 1:
            del waiting[0]
        for call in node.calls:
            if call.id not in self._asked:
                self._asked.add(call.id)
                self._calls[call.id] = []
            self._calls[call.id].append(call)
        if node.role != "assistant":
            self._asked.clear()

    def _recognise_words(self, end: int, note: Rewrite) -> None:
        """Give their original keys back to the replies whose text was kept before a note."""
        start = max(0, end - len(note.spoken))
        for words, key in zip(self.nodes[start:end], note.spoken, strict=False):
            if words.role == "assistant" and not words.calls:
                self._said[self._names[words.at.message][0] if words.at else ""] -= 1
                self.nodes[words.index] = replace(words, key=key, baseline=0)
                self._indexes[key] = words.index

    def _forget(self, first: int) -> None:
        """Drop the messages from `first` on."""
        dropped = [digest for names in self._names[first:] for digest in names]
        plain = all(
            n.role in ("user", "system") and not n.edited for n in self.nodes[-len(dropped) :]
        )
        for node in self.nodes[-len(dropped) :]:
            self.breakpoints.pop(node.key, None)
        del self._copies[first:], self._names[first:], self.nodes[-len(dropped) :]
        if plain:
            self._said.subtract(dropped)
            return
        self._said, self._calls, self._asked = Counter(), {}, set()
        digests = (digest for names in self._names for digest in names)
        for node, digest in zip(self.nodes, digests, strict=True):
            self._count(node, digest)


def rewritten(node: Node, rewrite: Rewrite, text: str, agent: Agent) -> Node:
    media = node.media if rewrite.keeps_media else ()
    return replace(
        node,
        text=text,
        media=media,
        tokens=agent.tokens(Node(node.role, text, media=media)),
        blocks=(),
        version=rewrite.version,
        form=rewrite.form,
        spill=rewrite.spill,
        needs=tuple(rewrite.needs),
        words=tuple(rewrite.words),
        memo={},
    )


def _fields(message: Any) -> Any:
    """An object's fields, which compare many times faster than the object does."""
    return message if isinstance(message, dict) else getattr(message, "__dict__", message)


def copied(value: Any, depth: int = 0) -> Any:
    """A copy that shares its strings, so that comparing it with an unchanged original is quick."""
    if depth < 8 and isinstance(value, dict):
        return {key: copied(item, depth + 1) for key, item in value.items()}
    if depth < 8 and isinstance(value, list):
        return [copied(item, depth + 1) for item in value]
    return copy.copy(value) if depth == 0 else value
