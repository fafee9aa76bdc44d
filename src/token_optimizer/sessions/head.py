"""The head of a prompt: its system prompt and its tools, which come before the messages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from token_optimizer.providers.blocks import as_json, as_text
from token_optimizer.values import Agent, Prompt
from token_optimizer.values.messages import spill_id
from token_optimizer.values.results import is_retrieval


@dataclass(frozen=True)
class Head:
    tokens: int
    own_tokens: int
    """The tokens of our own tools, which a request with no optimizer would not have."""
    has_tools: bool
    """Whether the caller offers tools of its own."""
    digest: str
    """A hash of the model, the system prompt and the caller's tools, which the cache depends on."""

    @classmethod
    def of(cls, agent: Agent, prompt: Prompt, own: Sequence[Mapping[str, Any]]) -> Head:
        given = prompt.tools if isinstance(prompt.tools, list | tuple) else [prompt.tools]
        # A deferred tool is not in the prompt until the model asks for it.
        tools = [t for t in given if t and not (isinstance(t, Mapping) and t.get("defer_loading"))]
        theirs = [tool for tool in tools if not any(map(is_retrieval, tool_names(tool)))]
        system = as_text(prompt.system or "")
        own_tokens = agent.count(as_text(own)) if own else 0
        tokens = agent.count(system) + own_tokens + (agent.count(as_text(theirs)) if theirs else 0)
        digest = spill_id(as_json([agent.model, prompt.system, theirs]))[-12:]
        return cls(tokens, own_tokens, bool(theirs), digest)


def tool_names(tool: Any) -> Iterator[str]:
    """The name in a definition of any format, and those of the tools in a namespace."""
    if isinstance(tool, Mapping):
        yield str(tool.get("name") or (tool.get("function") or {}).get("name") or "")
        for each in tool.get("tools") or ():
            yield from tool_names(each)
    else:
        yield str(tool[0] if isinstance(tool, tuple) else getattr(tool, "name", ""))
