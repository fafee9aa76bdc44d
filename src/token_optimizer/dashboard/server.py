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
from token_optimizer.dashboard.catalog import Catalog
from token_optimizer.dashboard.links import Address, NotFound

LOOPBACK = "127.0.0.1"
Page = Callable[[Catalog, Address], pages.Values]

_PAGES: dict[str, tuple[Page, bool]] = {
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


def application(host: Host, token: str, prefix: str = "") -> Starlette:
    """The dashboard's app. It shows only the sessions whose id starts with `prefix`."""
    answer = partial(_answer, Catalog(host, prefix), token)
    routes = [Route(path, partial(answer, *page)) for path, page in _PAGES.items()]
    # Another site's name can be made to point here, so only our own names are answered.
    local = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    return Starlette(routes=routes, middleware=[local])


def serve(app: Starlette, listener: socket.socket) -> None:
    """Answer until interrupted. There is no access log, as it would hold the token."""
    config = uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off", ws="none")
    uvicorn.Server(config).run([listener])


def _answer(catalog: Catalog, token: str, page: Page, live: bool, request: Request) -> Response:
    address = Address(request.scope["path"], dict(request.query_params))
    if not secrets.compare_digest(address.text("token").encode(), token.encode()):
        advice = (
            "Open the address that `token-optimizer dashboard` printed. Each start has its own."
        )
        return PlainTextResponse(advice, 403, _PRIVATE)
    status, headers, known = 200, dict(_PRIVATE), request.headers.get("If-None-Match")
    try:
        catalog.check_log(reopen=not known)
        if live:
            headers["ETag"] = _version(catalog, address)
            if known == headers["ETag"]:
                return Response(status_code=304, headers=headers)
        template, values = page.__name__, page(catalog, address)
    except (NotFound, LogError) as error:
        status, title = (404, "Not found") if isinstance(error, NotFound) else (503, "No log")
        template, values = "problem", {"title": title, "problem": str(error)}
    headers["Content-Security-Policy"] = f"{markup.policy(live)}; frame-ancestors 'none'"
    html = markup.render(f"{template}.html", live, address=address, catalog=catalog, **values)
    return HTMLResponse(html, status, headers)


def _version(catalog: Catalog, address: Address) -> str:
    """An ETag that changes whenever the page's sessions do."""
    shown = [catalog.record(address.text("id"))] if "id" in address.query else catalog.records()
    return f'"{hash(tuple(record.updated for record in shown))}"'
