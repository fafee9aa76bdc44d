"""Request bodies: telling a side request from a step, and writing the body to send."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from token_optimizer.providers.blocks import as_mapping
from token_optimizer.providers.breakpoints import lifetimes
from token_optimizer.providers.format import Format, Wire
from token_optimizer.sessions.head import tool_names
from token_optimizer.values import Agent, Prompt, events

_OPENING_ITEMS = 8
"""Where a Responses input lists tools in place of the body's field."""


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
    """Whether this is a request such as one for a title: it has none of the session's steps."""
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

    It then lacks the tools, or leaves its last message out of the cache, as the steps do not.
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
    listed = (as_mapping(each) for each in messages[:_OPENING_ITEMS])
    given = [*(body.get("tools") or ()), *(each for each in listed if "tools" in each)]
    offered = [name for tool in given for name in tool_names(tool)]
    wanted = [(tool, next(tool_names(tool))) for tool in tools]
    if missing := [t for t, name in wanted if not any(each.endswith(name) for each in offered)]:
        sent["tools"] = [*(body.get("tools") or ()), *missing]
    if closing and getattr(format, "takes_closing_field", lambda body: False)(body):
        sent |= closing
    elif closing and messages:
        sent[wire.FIELD] = [
            *messages[:-1],
            wire.with_breakpoint(messages[-1], closing) or messages[-1],
        ]
    return sent


def _is_marked(message: Any) -> bool:
    return bool(lifetimes([as_mapping(message)]))
