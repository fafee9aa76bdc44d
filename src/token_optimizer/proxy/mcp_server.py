"""`retrieve_spill` over MCP, on standard input and output. It reads the proxy's stores itself."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from token_optimizer.adapters import offered
from token_optimizer.errors import ArchiveError, LogError
from token_optimizer.proxy import hosting
from token_optimizer.proxy.exchange import retrieval_alias
from token_optimizer.proxy.replies import ids_in
from token_optimizer.sessions.host import Host
from token_optimizer.values import Agent, Tool


async def serve(host: Host) -> None:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_definition, offered(host))))

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        text = await asyncio.to_thread(retrieve, host, call.name, call.arguments or {})
        # JSON in UTF-8 cannot carry half a surrogate pair.
        content = types.TextContent(type="text", text=text.encode(errors="replace").decode())
        return types.CallToolResult(content=[content], is_error=text.startswith("Error: "))

    server = Server[Any]("token-optimizer", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def retrieve(host: Host, name: str, arguments: Mapping[str, Any]) -> str:
    """The tool's answer, within the lineage of the session that asks."""
    ids = ids_in(json.dumps(arguments.get("spillId", arguments)))
    try:
        session = _asker(host, ids)
    except LogError as error:
        return f"Error: {error}."
    if session:
        return host.session(session).call_tool(name, arguments)
    nobody = Agent("unknown", host.settings)
    reply = host.context.ask(nobody, "tools_execute", agent=nobody, name=name, arguments=arguments)
    return str(reply or f"Error: there is no tool named {name!r}.")


def _asker(host: Host, ids: list[str]) -> str | None:
    """Find the session that asks for these ids.

    The proxy records each retrieval call that it relays. Any other call comes from the owner of the
    files, who may read any proxied session.
    """
    for id in ids:
        if session := host.log.session_of_reply(retrieval_alias(id)):
            return session
    for record in filter(hosting.is_proxied, host.log.records() if ids else ()):
        with suppress(ArchiveError):
            host.context.load(host.agent_of(record), ids[0])
            return record.id
    return None


def _definition(tool: Tool) -> types.Tool:
    """The tool as MCP lists it. Its hints avoid a permission prompt and deferred loading."""
    hints = types.ToolAnnotations(
        read_only_hint=True, destructive_hint=False, open_world_hint=False
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=dict(tool.parameters),
        annotations=hints,
        _meta={"anthropic/alwaysLoad": True},
    )
