"""One request, from the client to the upstream and back. Start reading at `Relay.answer`."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, cast

import aiohttp
import msgspec
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from token_optimizer import diagnostics
from token_optimizer.providers.format import NAMES, Wire, named
from token_optimizer.providers.overflow import says_overflow
from token_optimizer.proxy import codings
from token_optimizer.proxy.callers import Caller
from token_optimizer.proxy.exchange import Exchange, Service
from token_optimizer.proxy.replies import Reply
from token_optimizer.proxy.upstream import Connections

T = TypeVar("T")
_WIRES = [cast(Wire, named(name)) for name in NAMES]
_INVALID = (400, 422)
_WORKERS = 2
"""More threads would only contend for the GIL. With one, a huge result would hold up all."""
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade"}
)
_DEFAULTED = ("Content-Type", "Date", "Server")
ABSENT = web.ResponseKey("absent", list[str])
"""The headers that the server would add by itself, and the upstream did not send."""


def error(status: int, message: str) -> web.Response:
    """An error response, in a form that the clients of all three APIs show."""
    kind = {413: "request_too_large", 502: "api_error"}.get(status, "invalid_request_error")
    details = {"type": kind, "message": f"token-optimizer: {message}"}
    return web.json_response({"type": "error", "error": details}, status=status)


class Relay:
    def __init__(self, service: Service, connections: Connections) -> None:
        self._service, self._connections = service, connections
        # One conversation always has the same thread, so its usage is in before its next request.
        self._workers = [ThreadPoolExecutor(1, "token-optimizer") for _ in range(_WORKERS)]

    async def answer(self, request: web.BaseRequest, url: URL) -> web.StreamResponse:
        exchange = self._exchange(request)
        try:
            upstream, start = await self._send(request, url, exchange)
        except codings.TooLarge:
            limit = f"a request may have {codings.MAX_BODY_BYTES // 2**20} MiB at most"
            return error(413, f"{limit}, compressed or not")
        except (aiohttp.ClientError, TimeoutError) as failure:
            return error(502, f"no answer from {url.host}: {diagnostics.describe(failure)}")
        # Leaving this block early, as when the client hangs up, closes the connection.
        async with upstream:
            watched = exchange if upstream.status == 200 else None
            return await self._pass_on(request, upstream, start, watched)

    def close(self) -> None:
        """Wait until all usage is recorded."""
        for worker in self._workers:
            worker.shutdown()

    def _exchange(self, request: web.BaseRequest) -> Exchange | None:
        """The request's `Exchange`, or None if it is not a request to a model."""
        wire = next((wire for wire in _WIRES if request.path.endswith(wire.PATH)), None)
        if wire is None or request.method != "POST" or "/threads/" in request.path:
            return None
        caller = Caller.of(request.headers, is_only_caller=self._service.project is not None)
        return Exchange(self._service, wire, caller)

    async def _send(
        self, request: web.BaseRequest, url: URL, exchange: Exchange | None
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """The upstream's response, and as much of its body as had to be read."""
        own, changed = await _body(request), None
        headers = _end_to_end(request.headers, "host", "content-length", "expect")
        if exchange:
            coding = request.headers.get("content-encoding", "").lower()
            changed = await self._work(exchange, exchange.prepare, own, coding)
        upstream = await self._connections.send(request.method, url, headers, changed or own)
        if not exchange or upstream.status not in _INVALID:
            return upstream, b""
        self._work(exchange, exchange.refused)
        refusal, complaint = await _refusal(upstream)
        # The client's own request is longer still, and the client compacts on this error.
        if not changed or says_overflow(complaint):
            return upstream, refusal
        is_our_doing = True
        try:
            upstream, refusal = await self._connections.send(request.method, url, headers, own), b""
            if upstream.status in _INVALID:
                refusal, again = await _refusal(upstream)
                # A message's number differs where we have removed earlier ones.
                is_our_doing = re.sub(r"\d+", "", again) != re.sub(r"\d+", "", complaint)
        finally:
            self._work(exchange, exchange.resent, is_our_doing)
        return upstream, refusal

    async def _pass_on(
        self,
        request: web.BaseRequest,
        upstream: aiohttp.ClientResponse,
        start: bytes,
        exchange: Exchange | None,
    ) -> web.StreamResponse:
        headers = _end_to_end(upstream.headers)
        response = web.StreamResponse(
            status=upstream.status, reason=upstream.reason, headers=headers
        )
        response[ABSENT] = [name for name in _DEFAULTED if name not in headers]
        reply = exchange and Reply(exchange.wire, upstream.headers)
        try:
            await response.prepare(request)
            if start:
                await response.write(start)
            while chunk := b"" if start else await upstream.content.readany():
                if exchange and reply:
                    # The client acts on a call at once, so the MCP server must know of it by then.
                    if ids := reply.feed(chunk, upstream.content.at_eof()):
                        await self._work(exchange, exchange.expect_retrievals, ids)
                    if reply.has_ended:
                        self._work(exchange, exchange.answered, reply.usage)
                        reply = None
                await response.write(chunk)
            if exchange and reply and (ids := reply.feed(b"", True)):
                await self._work(exchange, exchange.expect_retrievals, ids)
        except (aiohttp.ClientError, ConnectionError):
            # A stream that was cut must not look complete.
            if request.transport:
                request.transport.close()
        finally:
            if exchange and reply:
                self._work(exchange, exchange.answered, reply.usage)
        return response

    def _work(self, exchange: Exchange, job: Callable[..., T], *given: object) -> asyncio.Future[T]:
        """Run `job` on the conversation's thread. It completes even if the client hangs up."""
        caller = exchange.caller
        worker = self._workers[hash(caller.conversation or caller.identity) % _WORKERS]
        return asyncio.shield(asyncio.wrap_future(worker.submit(job, *given)))


async def _body(request: web.BaseRequest) -> bytes:
    if (request.content_length or 0) > codings.MAX_BODY_BYTES:
        raise codings.TooLarge
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        if (size := size + len(chunk)) > codings.MAX_BODY_BYTES:
            raise codings.TooLarge
        chunks.append(chunk)
    return b"".join(chunks)


async def _refusal(upstream: aiohttp.ClientResponse) -> tuple[bytes, str]:
    """An error's body, and what it says apart from the id of its request."""
    data = await upstream.read()
    complaint = data
    with suppress(*codings.ERRORS, LookupError, TypeError, ValueError):
        coding = upstream.headers.get("content-encoding", "").lower()
        complaint = codings.stream_unpacker(coding)(data)
        complaint = msgspec.json.encode(msgspec.json.decode(complaint)["error"])
    return data, complaint.decode(errors="replace")


def _end_to_end(headers: CIMultiDictProxy[str], *others: str) -> CIMultiDict[str]:
    listed = (name.strip() for name in headers.get("connection", "").lower().split(","))
    dropped = _HOP_BY_HOP.union(listed, others)
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in dropped)
