"""The real command between a plain HTTP client and a scripted upstream."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from clients import wire
from support import exchange, user

from token_optimizer import Host

COMMAND = [sys.executable, "-m", "token_optimizer"]
PATHS = {"anthropic": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}
TOOL = "mcp__spill__retrieve_spill"
KEY = {"x-api-key": "sk-ant-api-first"}


def run_log(seed, rows=400):
    lines = (f"tests/test_{seed}.py::test_rate[{n}] PASSED" for n in range(rows))
    return "\n".join([*lines, f"{rows} passed in 0.21s"])


def body(api="anthropic", steps=1, seed="a", tool=TOOL, **fields):
    """A request whose every result is a long test run."""
    messages = [user("Run the tests.")]
    for n in range(steps):
        id, text, given = f"call_{seed}{n}", run_log(f"{seed}{n}"), {"command": f"pytest {seed}{n}"}
        if api == "chat":
            messages += exchange(id, text, **given)
        elif api == "anthropic":
            call = {"type": "tool_use", "id": id, "name": "bash", "input": given}
            result = {"type": "tool_result", "tool_use_id": id, "content": text}
            messages += [{"role": "assistant", "content": [call]}, user([result])]
        else:
            call = {"type": "function_call", "call_id": id, "name": "bash"}
            messages.append(call | {"arguments": json.dumps(given)})
            messages.append({"type": "function_call_output", "call_id": id, "output": text})
    tools = [{"name": name} for name in ("bash", tool) if name]
    tools = [{"type": "function", "function": each} for each in tools] if api == "chat" else tools
    model = "claude-sonnet-5" if api == "anthropic" else "gpt-5.5"
    field = "input" if api == "responses" else "messages"
    return {"model": model, "tools": tools, field: messages, **fields}


def sessions():
    with Host.load() as host:
        records = sorted(host.log.records(), key=lambda record: record.created)
        return [(record, host.projection_of(record)) for record in records]


@dataclass
class Seen:
    method: str
    path: str
    headers: Any
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def is_reduced(self):
        return b"SPILL_ID" in self.data


class Upstream(ThreadingHTTPServer):
    """Each of `script` answers one request, given the handler. After them a model says "Done."."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.seen, self.script = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.seen = Seen(self.command, self.path, self.headers, data)
        self.server.seen.append(self.seen)
        (self.server.script.pop(0) if self.server.script else _Handler.model)(self)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = answer

    def model(self, step=None):
        asked = self.seen.body
        dialect = next(each for end, each in wire.DIALECTS.items() if self.path.endswith(end))
        whole, events = dialect(asked, wire.Reply(asked, "", step or {"say": "Done."}, 1))
        if not asked.get("stream"):
            return self.whole(200, json.dumps(whole).encode())
        texts = (each if each == "[DONE]" else json.dumps(each) for each in events)
        self.begin()
        for text in texts:
            self.chunk(f"data: {text}\n\n".encode())
        return self.chunk(b"")

    def whole(self, status, data, *headers):
        self.begin(status, ("content-type", "application/json"), *headers, length=len(data))
        self.wfile.write(data)

    def begin(self, status=200, *headers, length=None):
        self.send_response_only(status)
        framing = ("transfer-encoding", "chunked") if length is None else ("content-length", length)
        for name, value in [*(headers or [("content-type", "text/event-stream")]), framing]:
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


def refuse(message, status=400):
    data = json.dumps({"error": {"message": message}, "request_id": os.urandom(4).hex()})
    return lambda handler: handler.whole(status, data.encode())


class Proxy:
    def __init__(self, *options, **environment):
        self.process = subprocess.Popen(
            [*COMMAND, "proxy", "--port", "0", *options],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.url = self.process.stdout.readline().strip()
        self.port, self._said = int(self.url.rpartition(":")[2]), None

    def open(self, method, path, data=None, headers=KEY):
        """The response, with its body unread."""
        self.connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        self.connection.request(method, path, data, headers)
        return self.connection.getresponse()

    def ask(self, asked, api="anthropic", headers=KEY, session="one"):
        data = asked if isinstance(asked, bytes) else json.dumps(asked, indent=1).encode()
        named = {"x-claude-code-session-id": session} if session else {}
        response = self.open("POST", PATHS[api], data, named | headers)
        response.data = response.read()
        return response

    def stop(self):
        """What it wrote to standard error. By then all its usage is stored."""
        if self._said is None:
            self.process.terminate()
            self._said = self.process.communicate(timeout=30)[1]
            assert self.process.returncode == 0 and "Traceback" not in self._said, self._said
        return self._said
