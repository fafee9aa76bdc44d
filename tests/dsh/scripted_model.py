"""A scripted loopback model for driving DeepSeek Harness (DSH) without a provider.

DSH 0.2.1rc2 posts Anthropic-style Messages requests to
``$DEEPSEEK_BASE_URL/v1/messages`` and reads a server-sent event stream. This
server answers each such request with the next step of a fixed script and keeps
every request it received.

    script = [Call("read", {"file_path": "a.txt"}), Say("done")]
    with ScriptedModel(script) as model:
        ...  # run DSH with DEEPSEEK_BASE_URL=model.url
    print(sum(request.prompt_chars for request in model.requests))

Summary and title requests get canned answers and never consume a step. Usage is
synthetic: four characters count as one token, and the longest prefix shared with
an earlier request counts as a cache read. It shows whether a prefix stayed
stable; it does not predict a provider's bill.
"""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

Json = dict[str, Any]
Purpose = Literal["step", "compaction", "title"]

CHARS_PER_TOKEN = 4
SESSION_HEADER = "x-deepseek-harness-session-id"
COMPACTION_HEADER = "x-deepseek-harness-compact"


@dataclass(frozen=True)
class Say:
    """Answer with text, which ends the turn."""

    text: str


@dataclass(frozen=True)
class Call:
    """Ask the host to run one tool."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fail:
    """Answer with an HTTP error."""

    status: int
    message: str


OVERFLOW = Fail(400, "The prompt exceeds the maximum context length of this model.")


@dataclass
class Request:
    """One request as the host sent it, with the usage reported back."""

    body: Json
    session_id: str | None
    purpose: Purpose
    usage: dict[str, int] = field(default_factory=dict)

    @property
    def parts(self) -> list[str]:
        """The prompt in cache order: system text, tool schemas, then each message."""
        pieces = [self.body.get("system", ""), self.body.get("tools", []), *self.body["messages"]]
        return [json.dumps(piece, ensure_ascii=False, separators=(",", ":")) for piece in pieces]

    @property
    def prompt_chars(self) -> int:
        """Characters of the prompt as compact JSON, without the rest of the body."""
        return sum(map(len, self.parts))

    @property
    def tool_results(self) -> list[str]:
        """The text of every tool result in the prompt, oldest first."""
        return [
            _text(block.get("content", ""))
            for message in self.body["messages"]
            if isinstance(message["content"], list)
            for block in message["content"]
            if block["type"] == "tool_result"
        ]


Reply = Say | Call | Sequence[Call] | Fail
Step = Reply | Callable[[Request], Reply]


class ScriptedModel:
    """Serve ``script`` on a free port of 127.0.0.1 for the length of a ``with`` block.

    A step is a reply, a list of calls to make in parallel, or a function from the
    request to either. Sessions that run at the same time would race for steps, so
    ``route`` may answer a request first; it returns ``None`` to use the script.
    """

    def __init__(
        self,
        script: Iterable[Step],
        *,
        summary: str = "Earlier work, summarised.",
        route: Callable[[Request], Reply | None] | None = None,
    ) -> None:
        self.requests: list[Request] = []
        self._steps = deque(script)
        self._summary = summary
        self.route = route
        self._answered: list[list[str]] = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=(0.05,), daemon=True
        )

    @property
    def url(self) -> str:
        """The value for ``DEEPSEEK_BASE_URL``."""
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def steps_left(self) -> int:
        """How many steps the host has not asked for yet."""
        return len(self._steps)

    def play(self, script: Iterable[Step]) -> None:
        """Go on with this script, in place of what is left of the last."""
        self._steps = deque(script)

    def __enter__(self) -> ScriptedModel:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def answer(self, request: Request) -> tuple[int, str, str]:
        """Record ``request`` and return the status, content type and body to send."""
        with self._lock:
            self.requests.append(request)
            reply = self._next_reply(request)
            if isinstance(reply, Fail):
                error = {"type": "invalid_request_error" if reply.status == 400 else "api_error"}
                payload = {"type": "error", "error": {**error, "message": reply.message}}
                return reply.status, "application/json", json.dumps(payload)
            request.usage = self._usage(request.parts)
            events = _events(reply, len(self.requests), request)
        frames = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return 200, "text/event-stream", "".join(frames)

    def _next_reply(self, request: Request) -> Reply:
        if self.route and (routed := self.route(request)) is not None:
            return routed
        if request.purpose == "compaction":
            return Say(self._summary)
        if request.purpose == "title":
            return Say("Scripted run")
        if not self._steps:
            return Fail(400, "The script has no step left.")
        step = self._steps.popleft()
        try:
            return step(request) if callable(step) else step
        except Exception as error:  # DSH would retry a dropped connection for a long time.
            return Fail(400, f"A step of the script raised {error!r}.")

    def _usage(self, parts: list[str]) -> dict[str, int]:
        shared = max((_shared_chars(parts, seen) for seen in self._answered), default=0)
        self._answered.append(parts)
        cached = shared // CHARS_PER_TOKEN
        total = sum(map(len, parts)) // CHARS_PER_TOKEN
        return {
            "input_tokens": total - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": 8,
        }


def _shared_chars(left: list[str], right: list[str]) -> int:
    shared = 0
    for ours, theirs in zip(left, right, strict=False):
        if ours != theirs:
            break
        shared += len(ours)
    return shared


def _text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "".join(block.get("text", "") for block in content)


def _events(reply: Say | Call | Sequence[Call], number: int, request: Request) -> Iterator[Json]:
    message = {"id": f"msg_{number}", "role": "assistant", "model": request.body.get("model")}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": request.usage}}
    items: Sequence[Say | Call] = [reply] if isinstance(reply, (Say, Call)) else reply
    for index, item in enumerate(items):
        block: Json
        if isinstance(item, Say):
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": item.text}
        else:
            block = {
                "type": "tool_use",
                "id": f"call_{number}_{index}",
                "name": item.name,
                "input": {},
            }
            delta = {"type": "input_json_delta", "partial_json": json.dumps(dict(item.arguments))}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(reply, Say) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": request.usage}
    yield {"type": "message_stop"}


def _handler_for(model: ScriptedModel) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            raw = self.rfile.read(int(self.headers.get("content-length", 0)))
            if self.path != "/v1/messages":
                self.send_error(404)
                return
            body = json.loads(raw)
            # Title requests carry no marking header; they are the ones without tools.
            purpose: Purpose = "step" if body.get("tools") else "title"
            if self.headers.get(COMPACTION_HEADER):
                purpose = "compaction"
            request = Request(body, self.headers.get(SESSION_HEADER), purpose)
            status, content_type, text = model.answer(request)
            payload = text.encode()
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

        def log_message(self, format: str, *args: Any) -> None:
            """Keep request lines off stderr."""

    return Handler
