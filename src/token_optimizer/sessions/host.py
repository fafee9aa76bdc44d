"""The host: the plugins that the YAML composition loads, and the sessions that use them."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

from token_optimizer import forks
from token_optimizer.errors import ConfigError, LogError
from token_optimizer.loader.composition import Patch, Row, compose, find_home
from token_optimizer.loader.context import Context
from token_optimizer.loader.mounting import mount_rows
from token_optimizer.measure import prices
from token_optimizer.providers.format import Format, named
from token_optimizer.sessions import figures
from token_optimizer.sessions.conversation import Conversation
from token_optimizer.sessions.log import StoredLog
from token_optimizer.sessions.memory import Memory
from token_optimizer.sessions.session import Session, Summarize
from token_optimizer.stores import inheritance
from token_optimizer.stores.choice import log_of
from token_optimizer.stores.encoding import FORMAT
from token_optimizer.stores.purge import DAY, Choice, Purged, agent_of, purge
from token_optimizer.stores.sqlite import SqliteLog
from token_optimizer.values import Log, Record
from token_optimizer.values.agent import Agent
from token_optimizer.values.log import now

Clock = Callable[[], float]


class Host:
    def __init__(self, rows: list[Row], context: Context, clock: Clock = now) -> None:
        self.rows, self.context, self._clock = rows, context, clock
        self.hook, self.settings = context.hook, context.settings
        self.home = context.settings.home
        self.log: Log = log_of(context) or SqliteLog()
        try:
            self._projections = [each for some in self.hook.session_projections() for each in some]
        except Exception as error:
            raise ConfigError(f"a plugin's `session_projections` failed: {error!r}") from error
        self.in_child()
        forks.watch(self)

    @classmethod
    def load(
        cls,
        patches: Iterable[Patch] = (),
        home: str | os.PathLike[str] | None = None,
        clock: Clock = now,
    ) -> Self:
        """Load the plugins of the default composition, with `patches` applied.

        Raises `ConfigError`, and loads nothing, if the configuration has a mistake.
        """
        folder = find_home(home)
        rows = compose(patches, folder)
        return cls(rows, mount_rows(rows, folder), clock)

    def session(
        self,
        id: str,
        *,
        model: str | None = None,
        provider: str | None = None,
        context_window: int | None = None,
        max_output_tokens: int | None = None,
        preset: str | None = None,
        parent: str | None = None,
        fork: bool = False,
        summarize: Summarize | None = None,
        format: str | Format = "chat",
        labels: Mapping[str, str] | None = None,
    ) -> Session:
        """Start or resume a session. docs/library.md describes the arguments."""
        _check(id, parent, fork, context_window, max_output_tokens)
        translator = named(format) if isinstance(format, str) else format
        agent = Agent(
            id, self.settings, parent, provider, model, context_window, max_output_tokens, preset
        )
        with self._lock:
            conversation = self._live.get(key := (id, translator))
            opening = None if conversation else self._opening.setdefault(key, threading.RLock())
        # Opening reads the log and runs plugins, so it holds up this one session only.
        with opening or nullcontext():
            conversation = conversation or self._live.get(key)
            conversation = conversation or self._open(agent, fork, translator, labels or {})
            with self._lock:
                self._live[key] = conversation
                self._memory.use(conversation)
        if parent and parent != (known := conversation.log.header["parent"]):
            raise ValueError(f"session {id!r} started with parent {known!r}, not {parent!r}")
        return Session(
            conversation, self._resumed(agent, conversation.log), summarize, context_window
        )

    def agent_of(self, record: Record) -> Agent:
        """A stored session's identity, for reading its archive without resuming it."""
        return agent_of(self.settings, record)

    def projection_of(self, record: Record) -> dict[str, Any]:
        """A stored session's figures, without resuming it."""
        states = record.figures
        if not figures.is_current(self._projections, states):
            states = figures.fold(self._projections, {}, inheritance.events_of(self.log, record.id))
        return figures.view(self._projections, states)

    def purge(
        self,
        ids: Iterable[str] | None = None,
        prefix: str | None = None,
        older_than: float | timedelta | None = None,
        dry_run: bool = False,
    ) -> Purged:
        """Delete the sessions that match every filter given. `older_than` is days unused."""
        if ids is None and prefix is None and older_than is None:
            raise ValueError("give `ids`, `prefix` or `older_than`")
        if isinstance(ids, str) or prefix == "":
            raise ValueError("`ids` is a list of session ids, and `prefix` is not empty")
        days = older_than / timedelta(days=1) if isinstance(older_than, timedelta) else older_than
        if days is not None and not days >= 0:
            raise ValueError("`older_than` is 0 days or more")
        moment = math.inf if days is None else time.time() - days * DAY
        choice = Choice(None if ids is None else set(ids), prefix or "", moment)
        purged = purge(self.context, self.log, choice, dry_run)
        with self._lock:
            self._memory.forget(set() if dry_run else set(purged.sessions))
        return purged

    def close(self) -> None:
        with self._lock:
            self._memory = Memory(self.settings["memoryMb"] * 1e6)
        self.log.close()

    def in_child(self) -> None:
        """Start with no sessions. After a fork, other threads may have left theirs half changed."""
        self._lock = threading.Lock()
        self._live: WeakValueDictionary[Any, Conversation] = WeakValueDictionary()
        self._opening: WeakValueDictionary[Any, threading.RLock] = WeakValueDictionary()
        self._memory = Memory(self.settings["memoryMb"] * 1e6)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(
        self, agent: Agent, fork: bool, format: Format, labels: Mapping[str, str]
    ) -> Conversation:
        header = partial(self._header, agent, fork, labels)
        log = StoredLog(self.log, agent.id, header, self._projections, self._clock)
        started = []
        with suppress(LogError):  # `note` tries again below, and tells the user.
            started = log.refresh()
        agent, conversation = self._resumed(agent, log), Conversation(self.context, log, format)
        conversation.announce(agent, started)
        self.context.tell(agent, "session_start", agent=agent)
        conversation.note(agent)
        conversation.healing.check(agent, log.decisions)
        agent.cost("")  # Load the tokenizer and the prices now, and not during a request.
        _ = agent.prices, agent.traits
        return conversation

    def _header(self, agent: Agent, fork: bool, labels: Mapping[str, str]) -> dict[str, Any]:
        """Build the header that is stored with the session if it is new."""
        record = None
        with suppress(LogError):
            record = self.log.record(agent.parent) if agent.parent else None
        parent = record.header if record else {}
        frozen = self.settings.frozen()
        if parent:
            # A child can read its ancestors' texts only within one archive, so it uses its
            # parent's.
            frozen["archiveRoot"] = parent["settings"]["archiveRoot"]
        if fork and parent:
            frozen, tools = parent["settings"], parent["tools"]
            if not agent.model:
                agent = replace(agent, provider=parent["provider"], model=parent["model"])
        else:
            offered = self.context.ask_each(agent, "session_tools", agent=agent) or []
            tools = [vars(tool) for some in reversed(offered) for tool in some]
        return {
            "format": parent.get("format", 1) if fork and parent else FORMAT,
            "parent": agent.parent,
            "fork": fork,
            "provider": agent.provider,
            "model": agent.model,
            "settings": frozen,
            "tools": tools,
            **({"labels": dict(labels)} if labels else {}),
            **(inheritance.pointer_to(record) if fork and record else {}),
        }

    def _resumed(self, agent: Agent, log: StoredLog) -> Agent:
        header = log.header
        provider = agent.provider if agent.model else agent.provider or header["provider"]
        model = agent.model or header["model"]
        return replace(
            agent,
            settings=self.settings.resumed(header["settings"]),
            parent=header["parent"],
            provider=provider,
            model=model,
            context_window=agent.context_window or prices.context_window(provider, model),
            log=log,
        )


def _check(id: str, parent: str | None, fork: bool, *sizes: int | None) -> None:
    for name in (id, id if parent is None else parent):
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ValueError(f"a session id is printable text that is not empty, not {name!r}")
    if parent == id or (fork and not parent):
        raise ValueError("`parent` is the id of another session, and a fork needs one")
    if any(size is not None and (not isinstance(size, int) or size < 1) for size in sizes):
        raise ValueError("`context_window` and `max_output_tokens` are integers above 0")
