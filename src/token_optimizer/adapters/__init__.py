"""Adapters for hosts and frameworks, and the code that they share. They hold no policy."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from token_optimizer.errors import LogError
from token_optimizer.loader.composition import find_home
from token_optimizer.providers.format import Format
from token_optimizer.providers.overflow import says_overflow
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.settings.keys import PROFILES
from token_optimizer.values import Summary, SummaryRequest, Tool, Usage
from token_optimizer.values.agent import Agent

T = TypeVar("T")


def is_overflow(error: BaseException) -> bool:
    """Whether a provider refused a request as too long."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_overflow, error.exceptions))
    return says_overflow(f"{type(error).__name__} {getattr(error, 'code', '')} {error}")


def send(
    session: Session,
    ask: Callable[[Any], T],
    messages: Mapping[str, Any] | Sequence[Any],
    tools: Any = None,
    system: Any = None,
) -> T:
    """`ask` the model with the prepared request, and with a smaller one if it finds that too long.

    A whole request body may be given as `messages`, with no `tools` or `system`.
    """
    sent: Any
    if isinstance(messages, Mapping):
        sent = session.prepare_request(messages)
    else:
        sent = session.prepare(messages, tools, system)
    while True:
        try:
            return ask(sent)
        except Exception as error:
            if not (is_overflow(error) and (sent := session.recover_overflow(messages))):
                raise


async def asend(
    session: Session,
    ask: Callable[[Any], Awaitable[T]],
    messages: Mapping[str, Any] | Sequence[Any],
    tools: Any = None,
    system: Any = None,
) -> T:
    sent: Any
    if isinstance(messages, Mapping):
        sent = await session.aprepare_request(messages)
    else:
        sent = await session.aprepare(messages, tools, system)
    while True:
        try:
            return await ask(sent)
        except Exception as error:
            if not (is_overflow(error) and (sent := await session.arecover_overflow(messages))):
                raise


class Sessions:
    """One adapter's sessions: its host, its framework's format and the window that it was given."""

    def __init__(self, format: Format, host: Host | None, context_window: int | None) -> None:
        if host is not None and not isinstance(host, Host):
            raise TypeError(f"`host` is what `Host.load()` returns, not {type(host).__name__}")
        if context_window is not None and (type(context_window) is not int or context_window < 1):
            raise ValueError("`context_window` is an integer above 0")
        self.host = host or _default_host(find_home())
        self._format, self._window = format, context_window

    @cached_property
    def every_tool(self) -> dict[str, Tool]:
        """The tools of all profiles, for a framework that registers tools before any session.

        A session that started under another profile keeps its tools, and the model may call them.
        """
        some = (offered(self.host, profile=profile) for profile in PROFILES)
        return {tool.name: tool for tools in some for tool in tools}

    def tools_of(self, id: str | None) -> list[Tool]:
        """The tools that this session started with, or will start with. It is not opened."""
        with suppress(LogError):  # The session will tell the user.
            if id and (record := self.host.log.record(id)):
                return [Tool(**tool) for tool in record.header["tools"]]
        return offered(self.host)

    def open(
        self, id: str, window: int | None = None, reserved: int | None = None, **route: Any
    ) -> Session:
        """The session, with the window and the output limit that the framework knows of."""
        window = self._window or window
        if window and reserved and reserved >= window:
            reserved = None  # A framework's default limit, meant for a larger window than this.
        return self.host.session(
            id, format=self._format, context_window=window, max_output_tokens=reserved, **route
        )


def offered(host: Host, **settings: Any) -> list[Tool]:
    """The tools of a session that has not started."""
    answers = host.hook.session_tools(agent=Agent("unstarted", host.settings.resumed(settings)))
    return [tool for some in reversed(answers) for tool in some]


def new_id() -> str:
    return uuid.uuid4().hex


def other_model(request: SummaryRequest, session: Session) -> str | None:
    """`provider:model`, if the settings name a model of their own for summaries."""
    same = (request.provider, request.model) == (session.agent.provider, session.agent.model)
    return None if same else f"{request.provider}:{request.model}"


def summary_limit(request: SummaryRequest, thinking: Mapping[str, Any] | None) -> int:
    """The summary's token limit, plus the thinking budget if that would fill it.

    Anthropic refuses a limit that is not above the budget.
    """
    budget: int = (thinking or {}).get("budget_tokens") or 0
    return request.max_tokens + (budget if budget >= request.max_tokens else 0)


def summary(text: str, usage: Usage | None, *, called: bool, cut_off: bool = False) -> Summary:
    """Build a `Summary`. It is empty if the model `called` a tool, and so went on working."""
    return Summary("" if called else text, usage, cut_off)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap a framework's imports, to say how to install it if they fail."""
    try:
        yield
    except ImportError as error:
        advice = f'this adapter needs its extra: pip install "token-optimizer[{extra}]"'
        raise ImportError(f"{advice} ({error})") from error


@cache
def _default_host(home: Path) -> Host:
    """A shared host, so that a server which builds an agent per request opens the log once."""
    return Host.load(home=home)
