"""The `context_compression_retrieve` tool: the archive and its excerpts, reached by reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from token_optimizer.errors import ArchiveError, InvalidId, Unavailable
from token_optimizer.loader.context import Context
from token_optimizer.originals import excerpts
from token_optimizer.originals.excerpts import Document
from token_optimizer.originals.selection import BadSelection, Selection, whole_number
from token_optimizer.plugins.selector import texts
from token_optimizer.values import events
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Tool

_DEFAULT_LINES, _MOST_LINES = 200, 1000
_EXCERPT_CHARS = 48_000
"""With its heading, a reply stays under 50,000 characters."""

TOOL = Tool(
    "context_compression_retrieve",
    "Read a tool result that was reduced or cleared, by the session:// ref in its place. Give "
    "query (plain-text search), or start_line (from 1) and max_lines (at most 1000), or offset.",
    {
        "type": "object",
        "properties": {
            "ref": {"type": "string"},
            "query": {"type": "string"},
            "start_line": {"type": "integer"},
            "max_lines": {"type": "integer"},
            "offset": {"type": "integer"},
        },
        "required": ["ref"],
    },
)


def retrieve(context: Context, agent: Agent, arguments: Mapping[str, Any]) -> str:
    try:
        reply = _reply(context, agent, arguments)
    except BadSelection as error:
        reply = f"Error: {error}."
    except (InvalidId, Unavailable):
        reply = "Error: ref names nothing in this session or its ancestors. Copy it exactly."
    except ArchiveError as error:
        context.fail(agent, "retrieval", error)
        reply = f"Error: {error}. Run the original tool again if you still need its output."
    failed = reply.startswith("Error: ")
    agent.log.record(
        events.RETRIEVAL, events.Retrieval(tool=TOOL.name, tokens=agent.cost(reply), failed=failed)
    )
    return reply


def _reply(context: Context, agent: Agent, arguments: Mapping[str, Any]) -> str:
    if arguments.keys() - (known := TOOL.parameters["properties"]).keys():
        raise BadSelection(f"an argument is unknown; send a JSON object with {', '.join(known)}")
    ref = arguments.get("ref")
    if not isinstance(ref, str) or len(ref) > 500:
        raise BadSelection("ref is required: a string such as session://<id>/event/<number>")
    # A reduced result shows only its SPILL_ID, and models try that here too.
    session, kind, spill = texts.parse(ref := ref.strip()) or (texts.CURRENT, "event", ref)
    artifact = context.load(agent, spill)
    if session not in (texts.CURRENT, agent.id):  # A fork's inherited references name an ancestor.
        context.load(replace(agent, id=session, parent=None), spill)
    heading, _, body = _excerpt(artifact.document, kind, arguments).partition("\n")
    lines = [f"source: {ref}", heading.replace("startLine", "start_line")]
    if kind == "tailtrim":
        lines += ["kind: tailtrim-group", f"records: {artifact.document.line_count}"]
    title = "tool group (jsonl)" if kind == "tailtrim" else "tool result"
    return "\n".join([*lines, f"--- original {title} ---", body])


def _excerpt(original: Document, kind: str, arguments: Mapping[str, Any]) -> str:
    document = original if kind == "tailtrim" else original.readable
    selection = Selection.of(arguments)
    first = whole_number(arguments, "start_line") or 1
    if (count := whole_number(arguments, "max_lines") or _DEFAULT_LINES) > _MOST_LINES:
        raise BadSelection(f"max_lines must be from 1 to {_MOST_LINES}")
    if selection.query:
        # A search is limited by characters, so each line is allowed a usual width.
        limit = min(_EXCERPT_CHARS, 80 * count)
        return excerpts.search(document, selection.query, selection.offset, limit)
    if selection.offset:
        return excerpts.window(original.text, selection.offset, _EXCERPT_CHARS)
    if first > document.line_count:
        raise BadSelection(f"there is no line {first}: the text has {document.line_count} lines")
    return excerpts.lines(document, first, first + count - 1, _EXCERPT_CHARS)
