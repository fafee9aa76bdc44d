"""What the bundle can ask for. Each request carries the row's `config`, so a restart loses none."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

from token_optimizer.adapters import offered
from token_optimizer.adapters.dsh import messages, rescue
from token_optimizer.adapters.dsh.channel import Json
from token_optimizer.adapters.dsh.mirror import Mirror
from token_optimizer.errors import ConfigError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.settings import ROW, SWITCHED_OFF, Settings, validate
from token_optimizer.settings.keys import KEYS, PROFILES
from token_optimizer.values import events
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import ToolResult

_HARMLESS = {"profile": "off", **SWITCHED_OFF}
"""What stands in for a bad config: cut nothing, and keep what was cut retrievable."""
_copies: ContextVar[list[Json]] = ContextVar("copies")


class Bridge:
    def __init__(self, home: Path, ask: Callable[[Json], Json]) -> None:
        self._home, self._ask = home, ask
        self._lock = threading.Lock()
        self._hosts: dict[str, tuple[Host, str | None]] = {}
        self._mirrors: dict[str, Mirror] = {}

    def handle(self, request: Json) -> Json:
        if request["op"] == "check":
            return self._check(request["config"])
        if request["op"] == "close":
            self._mirrors.pop(request["session"], None)
            return {}
        host, problem = self._host(request["config"])
        if request["op"] == "offer":
            return {"tools": list(map(messages.tool, offered(host))), "problem": problem}
        mirror = self._mirrors.setdefault(request["agent"]["id"], Mirror(self._ask))
        mirror.update(host, request)
        session = mirror.session
        match request["op"]:
            case "open":
                return {"tools": session.tools}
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
                profile = session.agent.settings["profile"]
                return {"figures": {**session.projection(), "profile": profile, "problem": problem}}
        raise ConfigError("the bundle is of another version; run `token-optimizer dsh install`")

    def _host(self, config: Json) -> tuple[Host, str | None]:
        """The host for `config`, and what is wrong with it. A bad one must not stop the agent."""
        with self._lock:
            if (key := json.dumps(config)) not in self._hosts:
                try:
                    self._hosts[key] = self._load(config), None
                except ConfigError as error:
                    self._hosts[key] = self._load(_HARMLESS), str(error).removeprefix("patch 1: ")
            return self._hosts[key]

    def _load(self, config: Json) -> Host:
        host = Host.load([[{"id": ROW, "config": config, "disabled": False}]], self._home)
        host.context.register(_SpillStore())
        return host

    def _check(self, config: Json) -> Json:
        """For the settings page: what `config` comes to, or why it cannot be saved."""
        choices = {"profiles": PROFILES, "custom": KEYS["custom"].default}
        try:
            settings = Settings.of(validate(config), self._home)
        except ConfigError as error:
            return {**choices, "problem": str(error)}
        shown = {
            key: settings[key] for key in ("profile", "compaction", "thresholdRatio", "custom")
        }
        return {**choices, "settings": shown}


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


def _in_charge(host: Host, agent: Agent) -> bool:
    """Whether an engine of ours watches this session's pressure, so that DSH's need not."""
    listens = host.settings["compaction"] and host.hook.agent_overflow.get_hookimpls()
    return bool(listens and host.context.ask(agent, "agent_limits", agent=agent))
