"""Handles the bundle's requests. Each carries the row's `config`, so a restart loses nothing."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

from token_optimizer.adapters import offered
from token_optimizer.adapters.dsh import form, messages, rescue, row
from token_optimizer.adapters.dsh.channel import Json
from token_optimizer.adapters.dsh.mirror import Mirror
from token_optimizer.errors import ConfigError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.composition import compose
from token_optimizer.loader.mounting import mount_rows
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.settings import ROW, SWITCHED_OFF
from token_optimizer.values import events
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import ToolResult

_copies: ContextVar[list[Json]] = ContextVar("copies")


class Bridge:
    def __init__(self, home: Path, ask: Callable[[Json], Json]) -> None:
        self._home, self._ask = home, ask
        self._lock = threading.Lock()
        self._hosts: dict[str, tuple[Host, str | None]] = {}
        self._mirrors: dict[str, Mirror] = {}

    def handle(self, request: Json) -> Json:
        if request["op"] == "close":
            self._mirrors.pop(request["session"], None)
            return {}
        host, problem = self._host(request)
        if request["op"] == "form":
            return {**form.describe(request, self._home), "problem": problem}
        if request["op"] == "offer":
            return {"tools": list(map(messages.tool, offered(host))), "problem": problem}
        mirror = self._mirrors.setdefault(request["agent"]["id"], Mirror(self._ask))
        mirror.update(host, request)
        session = mirror.session
        match request["op"]:
            case "open":
                return {"tools": session.tools, "problem": problem}
            case "tool":
                return {"text": session.call_tool(request["name"], request["arguments"])}
            case "result":
                return _reduced(session, session.post_execute, request)
            case "dispatch":
                return _reduced(session, session.dispatch_log, request)
            case "rescue":
                archive = partial(host.context.archive, session.agent)
                return {"rewrites": [rescue.named(cut, archive) for cut in request["cuts"]]}
            case "step":
                return {"rewrites": mirror.step(), "inCharge": _in_charge(host, session.agent)}
            case "overflow":
                return {"rewrites": mirror.overflow(), "inCharge": _in_charge(host, session.agent)}
            case "reply":
                mirror.reply(request.get("usage"), request["first"])
                return {"figures": _figures(session, problem)}
        raise ConfigError("the bundle is of another version; run `token-optimizer dsh install`")

    def _host(self, request: Json) -> tuple[Host, str | None]:
        """The row's host and mistakes. If it has any, nothing is cut, but retrieval works."""
        given = request["config"], request.get("rowKeys", ())
        with self._lock:
            if (key := json.dumps(given)) not in self._hosts:
                sound, mistakes = row.review(*given)
                problem = "; ".join(str(each.error) for each in mistakes) or None
                try:
                    self._hosts[key] = (
                        self._load(sound | (SWITCHED_OFF if problem else {})),
                        problem,
                    )
                except ConfigError as error:
                    self._hosts[key] = self._load(SWITCHED_OFF), str(error)
            return self._hosts[key]

    def _load(self, config: Json) -> Host:
        # Not `Host.load`: DSH has applied the home's patch, and a mistake in it would fail here.
        rows = compose([[{"id": ROW, "config": config}]], home=Path(os.devnull))
        host = Host(rows, mount_rows(rows, self._home))
        host.context.register(_SpillStore())
        return host


class _SpillStore:
    """Notes which results to copy to DSH's own store."""

    @hookimpl
    def spill_store_save(
        self, owner: Mapping[str, str], source: Mapping[str, str], suggested_name: str, content: str
    ) -> None:
        copy = {"owner": owner, "source": source, "suggestedName": suggested_name}
        _copies.get([]).append({**copy, "content": content})


def _reduced(session: Session, decide: Callable[[ToolResult], str], request: Json) -> Json:
    (node,), call = messages.read(request["message"]), request["call"]
    arguments = call["arguments"] if isinstance(call.get("arguments"), dict) else {}
    result = replace(
        ToolResult.of(node),
        tool=call["name"],
        arguments=arguments,
        host_limit=call.get("hostLimit"),
        replaced=call.get("replaced", False),
    )
    _copies.set([])
    text = decide(result)
    if text == result.text:
        return {}
    # The bundle has the tool's own text already, but must not copy what a plugin took out of it.
    own = "".join(result.blocks) or result.text
    copies = [{k: v for k, v in copy.items() if v != own} for copy in _copies.get()]
    decided = session.agent.log.last(events.RESULT)
    edit = decided.data.get("edit", {}) if decided else {}
    blocked = edit.get("text") == text and not edit["keeps_media"]
    return {"text": text, "copies": copies, "blocked": blocked}


def _figures(session: Session, problem: str | None) -> Json:
    profile = session.agent.settings["profile"]
    return {
        **session.projection(),
        "profile": profile,
        "lacksTokenizer": form.needs_tokenizer(profile) and not session.agent.counter.exact,
        "problem": problem,
    }


def _in_charge(host: Host, agent: Agent) -> bool:
    """Whether an engine of ours watches this session's pressure, so that DSH's need not."""
    listens = host.settings["compaction"] and host.hook.agent_overflow.get_hookimpls()
    return bool(listens and host.context.ask(agent, "agent_limits", agent=agent))
