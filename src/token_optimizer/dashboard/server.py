"""The web application: who may read, and which page answers."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Callable
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from token_optimizer import Host, LogError
from token_optimizer.dashboard import markup, originals, pages
from token_optimizer.dashboard.links import Address, NotFound
from token_optimizer.dashboard.markup import tag

LOOPBACK = "127.0.0.1"
Render = Callable[[Host, Address], pages.Page]

_PAGES: dict[str, tuple[Render, bool]] = {
    "/": (pages.overview, True),
    "/session": (pages.session, True),
    # Not live: the first reads every event of every session, and the second never changes.
    "/tools": (pages.tools, False),
    "/original": (originals.original, False),
}
_PRIVATE = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def application(host: Host, token: str) -> Starlette:
    routes = [Route(path, partial(_answer, host, token, *page)) for path, page in _PAGES.items()]
    # Another site's name can be made to point here, so only our own names are answered.
    local = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    return Starlette(routes=routes, middleware=[local])


def serve(host: Host, token: str, listener: socket.socket) -> None:
    """Answer until interrupted. There is no access log, as it would hold the token."""
    config = uvicorn.Config(
        application(host, token), log_level="warning", access_log=False, lifespan="off", ws="none"
    )
    uvicorn.Server(config).run([listener])


def _answer(host: Host, token: str, render: Render, live: bool, request: Request) -> Response:
    address = Address(request.scope["path"], dict(request.query_params))
    if not secrets.compare_digest(address.query.get("token", "").encode(), token.encode()):
        advice = "Open the address that `token-optimizer dashboard` printed, with its token."
        return PlainTextResponse(advice, 403, _PRIVATE)
    status, headers = 200, dict(_PRIVATE)
    try:
        if live:
            headers["ETag"] = _version(host, address)
            if request.headers.get("If-None-Match") == headers["ETag"]:
                return Response(status_code=304, headers=headers)
        title, parts = render(host, address)
    except (NotFound, LogError) as error:
        status, title = (404, "Not found") if isinstance(error, NotFound) else (503, "No log")
        parts = [tag("h1", title), tag("p", str(error), class_="lead")]
    headers["Content-Security-Policy"] = f"{markup.policy(live)}; frame-ancestors 'none'"
    navigation = tag("nav", address.to("Sessions", "/"), address.to("Tools", "/tools"))
    return HTMLResponse(markup.document(title, navigation, parts, live), status, headers)


def _version(host: Host, address: Address) -> str:
    """Differs whenever the page's sessions do."""
    shown = [pages.record_at(host, address)] if "id" in address.query else host.log.records()
    return f'"{hash(tuple(record.updated for record in shown))}"'
