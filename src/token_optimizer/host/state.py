"""What a host keeps of a live session, and the one way in which its decisions become durable."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from token_optimizer.context import Context
from token_optimizer.errors import LogError
from token_optimizer.formats import Format
from token_optimizer.host import accounts
from token_optimizer.host.conversation import Conversation
from token_optimizer.host.decisions import RESULT, Rewrite
from token_optimizer.host.journal import Journal
from token_optimizer.settings import SWITCHED_OFF
from token_optimizer.values.agent import Agent
from token_optimizer.values.events import Event
from token_optimizer.values.messages import FRESH, RESTORED, Node
from token_optimizer.values.plans import Edit
from token_optimizer.values.results import Decision, ToolResult
from token_optimizer.values.surface import Surface

T = TypeVar("T")
_MAX_TRIES = 100


class _Overtaken(BaseException):
    """Another process decided first, so the work starts again. No plugin should catch it."""


class State:
    """Callers hold `lock`, and `turn` too if they use the conversation."""

    def __init__(self, context: Context, journal: Journal, format: Format) -> None:
        self.context, self.journal = context, journal
        self.turn = threading.RLock()
        self.lock = threading.RLock()
        """It is let go while a summary is awaited, which may need the thread that wants it."""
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

    def flush(self, agent: Agent) -> None:
        """Store events that decide nothing, if the log allows."""
        try:
            self.announce(agent, self.journal.refresh())
            events, _ = self.journal.commit(self.conversation.has_followed)
        except LogError as error:
            self.context.fail(agent, "session-log", error)
            self.journal.give_up()
        else:
            self.announce(agent, events)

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
        def first_form(node: Node) -> Rewrite | None:
            return self.first_form(agent, node, ToolResult.of(node), reduce)

        self.conversation.follow(messages, agent, first_form)

    def first_form(
        self, agent: Agent, node: Node, result: ToolResult, reduce: bool = True
    ) -> Rewrite | None:
        """What was decided about a result or, if it is new, what `tools/post-execute` decides.

        With `reduce` false nothing can be stored, so our policy stands aside. Other plugins are
        still asked, since they may be hiding a secret.
        """
        for known in (self.journal.decisions.results, self.journal.unstored):
            if node.key in known:
                rewrite = known[node.key]
                return rewrite if rewrite and all(map(self._shows, rewrite.needs)) else None
        asking = agent if reduce else replace(agent, settings=agent.settings.resumed(SWITCHED_OFF))
        decision = self._decide(asking, result, self.conversation.surface)
        rewrite = None
        blocked = decision.kind == "block"
        if isinstance(text := decision.content, str) and (blocked or text != node.text):
            form = decision.reason or "plugin"
            edit = Edit((node.key,), text, form, decision.spill, needs=decision.needs)
            edit = replace(edit, keeps_media=not blocked)
            rewrite = Rewrite.of(edit, [node], FRESH)
        elif not reduce:
            decision = replace(decision, reason="log-unavailable")
        self.journal.record(RESULT, **accounts.result(agent, node, result.tool, decision, rewrite))
        return rewrite

    def restorations(self, agent: Agent, edits: Sequence[Edit] = ()) -> tuple[Edit, ...]:
        """For each pointer that dangles, or would after `edits`, its form among what stays.

        One dangles with no edit of ours when the caller removes its copy.
        """
        edited = {key for edit in edits for key in edit.keys}
        pointers = self.conversation.surface.view(_Pointers)
        losing = (node for node in pointers.sound if not edited.isdisjoint(node.needs))
        keys = {node.key for node in [*pointers.dangling, *(losing if edited else ())]} - edited
        restored, after = [], Surface()
        for node in self.conversation.surface if keys else ():
            if node.key in edited:
                node = replace(node, version=FRESH + 1, form="", memo={})
            elif node.key in keys and (text := self.conversation.original(node, agent)):
                result = replace(ToolResult.of(node), text=text)
                decision = self._decide(agent, result, after)
                text, needs = decision.content or text, decision.needs
                restored.append(Edit((node.key,), text, RESTORED, node.spill, needs=needs))
                node = replace(node, text=text, form=RESTORED, memo={})
            after.append(node)
        return tuple(restored)

    def _decide(self, agent: Agent, result: ToolResult, surface: Surface) -> Decision:
        asked = {"agent": agent, "result": result, "surface": surface}
        return self.context.ask_each(agent, "tools_post_execute", **asked) or Decision()

    def _shows(self, key: str) -> bool:
        position = (surface := self.conversation.surface).position(key)
        return position is not None and surface[position].is_current


class _Pointers:
    def __init__(self) -> None:
        self.sound: list[Node] = []
        self.dangling: list[Node] = []
        self._shown: set[str] = set()

    def add(self, position: int, node: Node) -> None:
        if node.needs:
            (self.sound if self._shown.issuperset(node.needs) else self.dangling).append(node)
        if node.is_current:
            self._shown.add(node.key)

    def withdraw(self, node: Node) -> None:
        """Nothing points to the user's words."""
