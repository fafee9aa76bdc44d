"""The listening side of the proxy: who may use it, and which upstream a path leads to."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from yarl import URL

from token_optimizer import diagnostics
from token_optimizer.errors import TokenOptimizerError
from token_optimizer.measure.prices import context_window
from token_optimizer.proxy import hosting, upstream
from token_optimizer.proxy.exchange import Service
from token_optimizer.proxy.relay import ABSENT, Relay, error
from token_optimizer.stores.purge import RETENTION_EVERY_SECONDS

HEALTH = "/health"
Routes = Mapping[str, URL | None]
"""The upstream for each path prefix, which is stripped. None means the API's own provider."""
_LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")
_SHUTDOWN_SECONDS = 5

# aiohttp's log messages quote malformed requests, whose headers may hold credentials.
_SILENT = logging.Logger("token_optimizer.http", logging.CRITICAL + 1)


@asynccontextmanager
async def serving(
    service: Service, listener: socket.socket, routes: Routes, environment: Mapping[str, str]
) -> AsyncIterator[None]:
    connections = upstream.Connections(environment)
    relay = Relay(service, connections)
    application = web.Application()
    application.router.add_route("*", "/{path:(?s:.*)}", partial(_answer, service, relay, routes))
    application.on_response_prepare.append(_add_no_headers)
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=_SILENT,
        auto_decompress=False,
        handler_cancellation=True,
        max_line_size=2**16,
        max_field_size=2**16,
        shutdown_timeout=_SHUTDOWN_SECONDS,
    )
    await runner.setup()
    await web.SockSite(runner, listener, backlog=1024).start()
    upkeep = asyncio.create_task(_keep_up(service))
    try:
        yield
    finally:
        upkeep.cancel()
        await runner.cleanup()
        await connections.close()
        relay.close()


async def _answer(
    service: Service, relay: Relay, routes: Routes, request: web.Request
) -> web.StreamResponse:
    headers, (path, _, query) = request.headers, request.raw_path.partition("?")
    if not _is_local(headers):
        return error(403, "only programs on this computer may use the proxy, and no web page")
    if not path.startswith("/") or ".." in request.path.replace("\\", "/").split("/"):
        return error(400, "a request gives a path below the upstream, and nothing else")
    if headers.get("upgrade", "").lower() == "websocket":
        return error(426, "use HTTP")  # On this status Codex turns to HTTP at once.
    if (prefix := next((each for each in routes if path.startswith(f"{each}/")), None)) is None:
        return error(404, "nothing is served at this path")
    if (path := path.removeprefix(prefix)) == HEALTH and request.method in ("GET", "HEAD"):
        sums = service.tally.sums()
        counts = {key: sums[key] for key in ("requests", "prepared", "resentRequests")}
        return web.json_response({"status": "ok", **counts})
    return await relay.answer(request, upstream.target(routes[prefix], path, query, headers))


def _is_local(headers: Mapping[str, str]) -> bool:
    """Whether a request comes from a local program, and not from a web page.

    Another site's name can be made to point here, and its pages can send requests here.
    """
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    return (
        (name if port.isdigit() else host) in _LOCAL_NAMES
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )


async def _add_no_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name in response.get(ABSENT, ()):
        response.headers.popall(name, None)


async def _keep_up(service: Service) -> None:
    await asyncio.to_thread(context_window, None, "claude")  # Loads the prices ahead of a request.
    while True:
        try:
            await asyncio.to_thread(hosting.purge_idle, service.host)
        except (OSError, TokenOptimizerError) as failure:
            diagnostics.warn("idle sessions were not purged", cause=diagnostics.describe(failure))
        await asyncio.sleep(RETENTION_EVERY_SECONDS)
