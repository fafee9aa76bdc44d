"""Request bodies: recognising side requests, and writing the body to send.

A *step* is a request that carries the conversation on. A *side request* asks for something else,
such as a title or a summary.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, cast

from token_optimizer.providers.blocks import as_mapping
from token_optimizer.providers.breakpoints import lifetimes
from token_optimizer.providers.format import Format, Wire
from token_optimizer.sessions.head import tool_names
from token_optimizer.values import Agent, Prompt, events

_OPENING_ITEMS = 8
"""A request with more messages than this has steps of its own."""


def read(format: Format, body: Mapping[str, Any]) -> Prompt:
    if not hasattr(format, "read_body"):
        raise TypeError("this session's format has no request bodies; use `prepare`")
    if not isinstance(body, Mapping):
        raise TypeError(f"a request body is a dictionary, not {type(body).__name__}")
    try:
        prompt = cast(Wire, format).read_body(body)
    except KeyError as error:
        raise ValueError(f"the body lacks {error}; is the session's `format` right?") from None
    except (AttributeError, TypeError) as error:
        raise ValueError(f"the body is malformed: {error}") from error
    if not isinstance(prompt.messages, list | tuple):
        raise ValueError(f"the body's {cast(Wire, format).FIELD!r} is not a list")
    return replace(prompt, messages=list(prompt.messages), is_whole=True)


def is_unrelated(format: Format, agent: Agent, prompt: Prompt) -> bool:
    """Whether this is a side request with none of the session's steps, as for a title."""
    last = agent.log.last(events.REQUEST)
    if last is None or len(prompt.messages) > _OPENING_ITEMS:
        return False
    try:
        roles = {node.role for message in prompt.messages for node in format.read(message)}
    except (AttributeError, LookupError, TypeError, ValueError):
        return False  # Reading the history will name the message.
    has_steps = not roles.isdisjoint(("assistant", "tool"))
    return not has_steps and not prompt.tools and (last.data["hasTools"] or last.data["hasSteps"])


def is_aside(agent: Agent, prompt: Prompt) -> bool:
    """Whether this request follows the history with something that the client will not keep.

    Unlike a step, such a request lacks the tools, or leaves its last message out of the cache.
    """
    last = agent.log.last(events.REQUEST)
    if last is None:
        return False
    if last.data["hasTools"] and not prompt.tools:
        return True
    marks = [_is_marked(message) for message in prompt.messages[-2:]]
    return last.data["marksEnd"] and marks == [True, False] and not prompt.closing_breakpoint


def write(
    format: Format,
    body: Mapping[str, Any],
    messages: list[Any],
    tools: list[Any],
    closing: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A copy of `body` with these messages, our `tools`, and a `closing` cache marker."""
    wire, sent = cast(Wire, format), dict(body)
    if not isinstance(body.get(wire.FIELD), str | None):
        sent[wire.FIELD] = messages
    if missing := unoffered(format, body, tools):
        sent["tools"] = [*(body.get("tools") or ()), *missing]
    if closing and getattr(format, "takes_closing_field", lambda body: False)(body):
        sent |= closing
    elif closing and messages:
        sent[wire.FIELD] = [
            *messages[:-1],
            wire.with_breakpoint(messages[-1], closing) or messages[-1],
        ]
    return sent


def unoffered(format: Format, body: Mapping[str, Any], tools: Sequence[Any]) -> list[Any]:
    """Those of `tools` that the request does not offer, under any prefix."""
    listed = getattr(format, "listed_tools", lambda body: ())(body)
    missing = {next(tool_names(tool)): tool for tool in tools}
    for given in chain(body.get("tools") or (), listed):
        names = tuple(tool_names(given))
        missing = {k: v for k, v in missing.items() if not any(n.endswith(k) for n in names)}
        if not missing:
            break
    return list(missing.values())


def _is_marked(message: Any) -> bool:
    return bool(lifetimes([as_mapping(message)]))
