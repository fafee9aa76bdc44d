"""The `retrieve_spill` tool."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from token_optimizer.errors import ArchiveError, InvalidId, LogError, Unavailable
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.originals.selection import BadSelection, Selection
from token_optimizer.reducers.placeholders import continued, short
from token_optimizer.values import events
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Tool
from token_optimizer.values.results import Artifact

# Every request pays for this definition, so it is terse.
TOOL = Tool(
    "retrieve_spill",
    "Get omitted or archived text by its sha256 id: all of it, or by query (plain text), "
    "startLine/endLine ('lines a-b'), offset/limit ('chars a-b') or path (JMESPath, for JSON).",
    {
        "type": "object",
        "properties": {
            "spillId": {"type": "string"},
            "query": {"type": "string"},
            "path": {"type": "string"},
            "startLine": {"type": "integer"},
            "endLine": {"type": "integer"},
            "offset": {"type": "integer"},
            "limit": {"type": "integer"},
        },
        "required": ["spillId"],
    },
)


class Retrieval:
    provides = "retrieval"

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
            spill, selection = _spill_id(arguments), Selection.of(arguments)
            reply = self._excerpt(agent, spill, selection)
        except BadSelection as error:
            reply = f"Error: {error}."
        except InvalidId as error:
            reply = f"Error: {error}. Copy the id from the marker: sha256: and 12 to 64 hex digits."
        except ArchiveError as error:
            with suppress(LogError):
                if not isinstance(error, Unavailable) or _was_published(agent, spill):
                    self._context.fail(agent, "retrieval", error)
            reply = (
                f"Error: {error}. If the id is copied correctly, trying again will not help: "
                "run the original tool again if you still need its output."
            )
        failed = reply.startswith("Error: ")
        agent.log.record(
            events.RETRIEVAL, events.Retrieval(tool=name, tokens=agent.cost(reply), failed=failed)
        )
        return reply

    def _excerpt(self, agent: Agent, spill: str, selection: Selection) -> str:
        """The selected part of a text. A search of a transcript goes on into earlier ones."""
        asked = artifact = self._context.load(agent, spill)
        if selection.query and not (selection.offset or selection.start_line or selection.end_line):
            while (earlier := continued(artifact.text)) and not _has(artifact, selection.query):
                artifact = self._context.load(agent, earlier)
        if artifact is asked or not _has(artifact, selection.query):
            return selection.excerpt(asked.document)
        found = selection.excerpt(artifact.document)
        return f"In the earlier transcript {short(artifact.id)}: {found}"


def _has(artifact: Artifact, query: str) -> bool:
    return next(artifact.document.readable.find(query), None) is not None


def _was_published(agent: Agent, spill: str) -> bool:
    """Whether the id is one of ours, which tells a lost file from the model's mistake."""
    edits = [
        event.data["edit"] for event in agent.log.events(events.RESULT) if "edit" in event.data
    ]
    edits += [edit for event in agent.log.events(events.CUT) for edit in event.data["edits"]]
    digits = spill.removeprefix("sha256:")
    return any(digits in edit["spill"] or digits in (edit["text"] or "") for edit in edits)


def _spill_id(arguments: Mapping[str, Any]) -> str:
    known = TOOL.parameters["properties"]
    if unknown := [key for key in arguments if key not in known]:
        advice = f"send a JSON object with {', '.join(known)}"
        raise BadSelection(f"there is no argument {str(unknown[0])[:40]!r}; {advice}")
    if not isinstance(spill := arguments.get("spillId"), str):
        raise InvalidId("invalid SPILL_ID: spillId is required, as a string")
    return spill.strip()
