"""The `retrieve_spill` tool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from token_optimizer import excerpts
from token_optimizer.context import Context
from token_optimizer.errors import ArchiveError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.spills import InvalidId, Unavailable
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Tool

# Every request pays for this definition, so it is terse.
TOOL = Tool(
    "retrieve_spill",
    "Read text that was omitted or archived, by its sha256 id. Give query (plain-text search), "
    "startLine/endLine (for 'lines a-b'), or offset/limit (for 'chars a-b'; at most 8192).",
    {
        "type": "object",
        "properties": {
            "spillId": {"type": "string"},
            "query": {"type": "string"},
            "startLine": {"type": "integer"},
            "endLine": {"type": "integer"},
            "offset": {"type": "integer"},
            "limit": {"type": "integer"},
        },
        "required": ["spillId"],
    },
)


class Retrieval:
    def __init__(self, context: Context) -> None:
        self._context = context

    @hookimpl
    def session_tools(self) -> list[Tool]:
        return [TOOL]

    @hookimpl
    def tools_execute(self, agent: Agent, name: str, arguments: Mapping[str, Any]) -> str | None:
        if name != TOOL.name:
            return None
        try:
            spill, selection = _spill_id(arguments), excerpts.Selection.of(arguments)
            reply = selection.excerpt(self._context.load(agent, spill).document)
        except excerpts.BadSelection as error:
            reply = f"Error: {error}."
        except InvalidId as error:
            reply = f"Error: {error}. Copy the id from the marker: sha256: and 12 to 64 hex digits."
        except ArchiveError as error:
            if not isinstance(error, Unavailable):
                self._context.fail(agent, "retrieval", error)
            reply = (
                f"Error: {error}. If the id is copied correctly, trying again will not help: "
                "run the original tool again if you still need its output."
            )
        failed = reply.startswith("Error: ")
        agent.log.record("retrieval", tool=name, tokens=agent.cost(reply), failed=failed)
        return reply


def _spill_id(arguments: Mapping[str, Any]) -> str:
    known = TOOL.parameters["properties"]
    if unknown := [key for key in arguments if key not in known]:
        advice = f"send a JSON object with {', '.join(known)}"
        raise excerpts.BadSelection(f"there is no argument {str(unknown[0])[:40]!r}; {advice}")
    if not isinstance(spill := arguments.get("spillId"), str):
        raise InvalidId("invalid SPILL_ID: spillId is required, as a string")
    return spill.strip()
