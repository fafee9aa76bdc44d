"""A live session's state in memory, and the one path by which its decisions are stored."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from token_optimizer import telemetry
from token_optimizer.errors import LogError
from token_optimizer.loader.context import Context
from token_optimizer.providers.format import Format
from token_optimizer.sessions import cuts
from token_optimizer.sessions.decisions import Decisions, Rewrite
from token_optimizer.sessions.head import Head
from token_optimizer.sessions.healing import Healing
from token_optimizer.sessions.history import History, copied, rewritten
from token_optimizer.sessions.log import CONTENDED, MAX_TRIES, StoredLog
from token_optimizer.values import Agent, Event, Node, Prompt, Surface, ToolResult, events

T = TypeVar("T")
_MAX_PURGES = 3
"""The limit of purges within one request. After each, all results are reduced again."""


class _Overtaken(BaseException):
    """Another process decided first, so the work starts again. No plugin should catch it."""


class Conversation:
    """The caller's `history`, and the `surface` that the log's decisions make of it.

    Callers hold `lock`, and `turn` too if they use the history.
    """

    def __init__(self, context: Context, log: StoredLog, format: Format) -> None:
        self.context, self.log, self.format = context, log, format
        self.turn = threading.RLock()
        self.lock = threading.RLock()
        """Released while a summary is awaited, as writing it may need a thread that wants it."""
        self.prompt = Prompt(())
        """The last request's prompt, without its messages."""
        self.healing = Healing(context)
        self.tokens = 0
        """The size of the history, which may be read without the lock."""
        self._basis: Any = None
        self._head: tuple[Any, Head] | None = None
        self._start_anew()

    def follow(
        self, messages: Sequence[Any], agent: Agent, decide: Callable[[Node], Rewrite | None]
    ) -> None:
        """Update the surface to match `messages`. `decide` says how each result is first shown."""
        if (unchanged := self.history.update(messages, agent)) < len(self._followed):
            self._rewind(unchanged)
        if self.healing.check(agent, self.log.decisions):
            self._restart()
        for node in self.history.nodes[len(self._followed) :]:
            is_open = node.role == "tool" and not (node.edited or node.settled)
            if is_open and (rewrite := decide(node)) and rewrite.text is not None:
                self._heal_result(agent, node, rewrite)
                self.surface.append(rewritten(node, rewrite, rewrite.text, agent))
            else:
                self.surface.append(node)
            self._followed[node.key] = None
            for cut in self.log.decisions.cuts.get(node.key, ()):
                if self.healing.missing:
                    self.healing.cut(agent, cut, self.surface)
                self.apply(cut, agent)
        self.healing.save(agent)
        self.tokens = self.surface.baseline()

    def heal(self, agent: Agent) -> bool:
        """Between requests, archive lost originals again from the last history.

        Returns whether any was found.
        """
        self.healing.doubt()
        if not (self._followed and self.healing.check(agent, self.log.decisions)):
            return False
        surface, decisions, lacking = Surface(), self.log.decisions, set(self.healing.missing)
        for node in self.history.nodes:
            if not node.edited and (rewrite := decisions.results.get(node.key)) and rewrite.text:
                self._heal_result(agent, node, rewrite)
                node = rewritten(node, rewrite, rewrite.text, agent)
            surface.append(node)
            for cut in decisions.cuts.get(node.key, ()):
                self.healing.cut(agent, cut, surface)
                cuts.apply(surface, cut, agent, lambda node: self.original(node, agent))
        self.healing.save(agent)
        return self.healing.missing != lacking

    def apply(self, cut: events.Cut, agent: Agent) -> None:
        self._last_anchor = self.history.index_of(cut["anchor"])
        cuts.apply(self.surface, cut, agent, lambda node: self.original(node, agent))

    def anchor(self, edited: Sequence[Node]) -> Node:
        """The node that a cut made now belongs after.

        Trailing user messages are skipped, as callers rewrite those or never keep them.
        """
        nodes = self.history.nodes
        newest = next((node.index for node in reversed(nodes) if node.role != "user"), 0)
        return nodes[max(newest, self._last_anchor, *(node.index for node in edited))]

    def original(self, node: Node, agent: Agent) -> str | None:
        """A result's first text: from the caller's history if it is there, else the archive's."""
        given = self.history.nodes[node.index]
        return (
            given.text if given.text_hash == node.hash else self.context.text_of(agent, node.spill)
        )

    def head(self, agent: Agent, prompt: Prompt) -> Head:
        """The prompt's system prompt and tools, counted again only when they have changed."""
        basis = [agent.counter.count, agent.model, agent.scale, prompt.system, prompt.tools]
        if self._head is None or self._head[0] != basis:
            self._head = copied(basis), Head.of(agent, prompt, self.log.header["tools"])
        return self._head[1]

    def durably(self, agent: Agent, work: Callable[[], T], otherwise: Callable[[], T]) -> T:
        """Run `work` on the newest decisions, and store the events that it records.

        It is run again if another process got there first. If the log fails, run `otherwise`.
        """
        try:
            with self.log.together(agent):
                lives: set[Decisions] = set()
                for _ in range(MAX_TRIES):
                    lives.add(self.log.decisions)
                    if len(lives) > _MAX_PURGES:
                        raise LogError("this session keeps being purged")
                    try:
                        self.announce(agent, self.log.begin())
                        if self._is_disturbed():
                            self._restart()
                        outcome = work()
                        self.commit(agent)
                        return outcome
                    except _Overtaken:
                        self._restart()
                raise LogError(CONTENDED)
        except (LogError, KeyError) as error:  # A damaged event may lack any key.
            self._give_up(agent, error)
            if self._is_disturbed():
                self._restart()
            outcome = otherwise()
            self.log.give_up()
            return outcome
        except BaseException:  # Texts that were held back are gone, so their decisions go too.
            self.log.give_up()
            self.healing.doubt()
            raise

    def count_as(self, agent: Agent) -> None:
        """Count tokens as `agent` does from now on.

        After a change of tokenizer, model or scale, or a purge, the history is read again.
        """
        if (
            basis := (agent.counter.count, agent.model, agent.scale, self.log.decisions)
        ) != self._basis:
            self._start_anew()
            if self._basis and self._basis[-1] is not basis[-1]:
                self.healing.doubt()
            self._basis = basis

    def commit(self, agent: Agent) -> None:
        stored, decided = self.log.commit(self._followed.__contains__)
        self.announce(agent, stored)
        if not decided or self._is_disturbed():
            raise _Overtaken

    def note(self, agent: Agent, work: Callable[[], object] | None = None) -> None:
        """Store waiting events that hold no decision. A failure of the log is only reported.

        `work` records further events, and is run again if the log had changed meanwhile.
        """
        try:
            for _ in range(MAX_TRIES):
                if work:
                    self.announce(agent, self.log.begin())
                    work()
                stored, stands = self.log.commit(self._followed.__contains__)
                self.announce(agent, stored)
                if stands or not work:
                    return
        except (LogError, KeyError) as error:
            self._give_up(agent, error)

    def announce(self, agent: Agent, stored: Sequence[Event[Any]]) -> None:
        for event in stored:
            telemetry.stored(agent, event)
            if event.kind != events.FAILURE or event.data["operation"] != "session_event":
                self.context.tell(agent, "session_event", agent=agent, event=event)

    def _give_up(self, agent: Agent, error: Exception) -> None:
        self.context.fail(agent, "session-log", error)
        self.log.give_up()
        if isinstance(error, KeyError):
            self.log.distrust()
        self.healing.doubt()

    def _heal_result(self, agent: Agent, node: Node, rewrite: Rewrite) -> None:
        if self.healing.missing:
            asked = {"agent": agent, "result": ToolResult.of(node), "surface": self.surface}
            again = partial(self.context.ask_each, agent, "tools_post_execute", **asked)
            self.healing.result(node, rewrite.spill, again)

    def _start_anew(self) -> None:
        self.history = History(self.format, self.log.decisions, self.log.header.get("format", 1))
        self._restart()

    def _restart(self) -> None:
        """Forget the surface, so that the next `follow` replays every decision."""
        self.surface = Surface()
        self._followed: dict[str, None] = {}  # An ordered set.
        self._last_anchor = 0

    def _rewind(self, unchanged: int) -> None:
        """Drop from the surface all that follows the first `unchanged` nodes of the history.

        Callers often drop a trailing reminder, so that case avoids replaying every decision.
        """
        gone = len(self._followed) - unchanged
        closing = self.surface[-gone:]
        only_words = all(node.role in ("user", "system") and not node.edited for node in closing)
        if not only_words or len(closing) < gone or self._last_anchor >= unchanged:
            self._restart()
            return
        self.surface.rewind(len(self.surface) - gone)
        for _ in closing:
            self._followed.popitem()

    def _is_disturbed(self) -> bool:
        disturbed, self.log.disturbed = self.log.disturbed, set()
        return not self._followed.keys().isdisjoint(disturbed)
