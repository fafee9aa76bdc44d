"""What a host keeps of a live session, and the one way in which its decisions become durable."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from token_optimizer.context import Context
from token_optimizer.errors import LogError
from token_optimizer.formats import Format
from token_optimizer.host import accounts
from token_optimizer.host.conversation import Conversation
from token_optimizer.host.decisions import RESULT, Rewrite
from token_optimizer.host.journal import Journal
from token_optimizer.values.agent import Agent
from token_optimizer.values.events import Event
from token_optimizer.values.messages import FRESH, RESTORED, Node
from token_optimizer.values.plans import Edit
from token_optimizer.values.results import Decision, ToolResult
from token_optimizer.values.surface import Surface

T = TypeVar("T")
_MAX_TRIES = 100


class _Overtaken(Exception):
    """Another process decided first. Its decisions are adopted, and the work starts again."""


class State:
    """Callers hold `lock`."""

    def __init__(self, context: Context, journal: Journal, format: Format) -> None:
        self.context, self.journal = context, journal
        self.lock = threading.RLock()
        self.conversation = Conversation(format, journal.decisions, context.text_of)
        self.preamble: tuple[Any, Any] = None, None
        """The `system` and `tools` of the last request."""
        self._basis: Any = None

    def durably(self, agent: Agent, work: Callable[[], T], otherwise: Callable[[], T]) -> T:
        """Do `work` on the newest decisions and store what it adds, or fall back on `otherwise`."""
        try:
            for _ in range(_MAX_TRIES):
                try:
                    self.refresh(agent)
                    self.check_undisturbed()
                    outcome = work()
                    self.commit(agent)
                    return outcome
                except _Overtaken:
                    self.conversation.restart()
            raise LogError("other processes keep changing this session")
        except LogError as error:
            self.context.fail(agent, "session-log", error)
            self.journal.give_up()
            if self._is_disturbed():
                self.conversation.restart()
            outcome = otherwise()
            self.journal.give_up()
            return outcome

    def refresh(self, agent: Agent) -> None:
        """Catch up with the log. A new tokenizer, or a purge, makes the conversation start anew."""
        try:
            self.announce(agent, self.journal.refresh())
        finally:
            basis = agent.counter.count, agent.model, self.journal.decisions
            if basis != self._basis:
                self.conversation = Conversation(
                    self.conversation.format, self.journal.decisions, self.context.text_of
                )
                self._basis = basis

    def commit(self, agent: Agent) -> None:
        events, decided = self.journal.commit(self.conversation.has_followed)
        self.announce(agent, events)
        if not decided:
            raise _Overtaken
        self.check_undisturbed()

    def flush(self, agent: Agent) -> bool:
        """Store what waits, outside `durably`'s own commits. Returns whether all of it counts."""
        try:
            self.announce(agent, self.journal.refresh())
            events, decided = self.journal.commit(self.conversation.has_followed)
        except LogError as error:
            self.context.fail(agent, "session-log", error)
            self.journal.give_up()
            return False
        self.announce(agent, events)
        return decided

    def check_undisturbed(self) -> None:
        if self._is_disturbed():
            raise _Overtaken

    def _is_disturbed(self) -> bool:
        disturbed, self.journal.disturbed = self.journal.disturbed, set()
        return any(map(self.conversation.has_followed, disturbed))

    def announce(self, agent: Agent, events: Sequence[Event]) -> None:
        for event in events:
            if event.kind != "failure" or event.data["operation"] != "session_event":
                self.context.ask(agent, "session_event", agent=agent, event=event)

    def follow(self, agent: Agent, messages: Sequence[Any], reduce: bool = True) -> None:
        decide = partial(self._decide_node, agent, reduce)
        self.conversation.follow(messages, agent, decide)

    def decide(self, agent: Agent, node: Node, result: ToolResult) -> Rewrite | None:
        """Run `tools/post-execute` and record the outcome. It counts once it is committed."""
        surface = self.conversation.surface
        decision = self.context.ask(
            agent, "tools_post_execute", agent=agent, result=result, surface=surface
        )
        return self._record(agent, node, result.tool, decision or Decision())

    def restorations(self, agent: Agent, edits: Sequence[Edit]) -> Iterator[Edit]:
        """For each pointer that `edits` would leave dangling, its form had there been no copy."""
        edited = {key for edit in edits for key in edit.keys}
        for node in self.conversation.surface:
            if node.key in edited or edited.isdisjoint(node.needs):
                continue
            if (text := self.conversation.original(node, agent)) is not None:
                asked = {"agent": agent, "result": _result_of(node, text), "surface": Surface()}
                decision = self.context.ask(agent, "tools_post_execute", **asked) or Decision()
                yield Edit((node.key,), decision.content or text, RESTORED, node.spill)

    def _decide_node(self, agent: Agent, reduce: bool, node: Node) -> Rewrite | None:
        if node.key in self.journal.unstored:
            return None
        if not reduce:
            return self._record(agent, node, node.tool, Decision())
        return self.decide(agent, node, _result_of(node, node.text))

    def _record(self, agent: Agent, node: Node, tool: str, decision: Decision) -> Rewrite | None:
        rewrite = None
        if isinstance(text := decision.content, str) and text != node.text:
            form = decision.reason or "plugin"
            edit = Edit((node.key,), text, form, decision.spill, needs=decision.needs)
            rewrite = Rewrite.of(edit, [node], FRESH)
        self.journal.record(RESULT, **accounts.result(agent, node, tool, decision, rewrite))
        return rewrite


def _result_of(node: Node, text: str) -> ToolResult:
    return ToolResult(
        text,
        node.tool,
        node.call.parsed if node.call else {},
        node.call_id,
        node.is_error,
        has_media=bool(node.media),
        blocks=node.blocks,
        nested=bool(node.call and node.call.nested),
    )
