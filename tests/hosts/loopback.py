"""A scripted model on a loopback port. It speaks three APIs and enforces their rules."""

import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hosts import rules, wire
from hosts.wire import Reply

from token_optimizer.plugins.compaction.summary import INSTRUCTION

SUMMARY = "## Current Work\n- the lamp is half mended"
_APIS = {"completions": "chat", "responses": "responses", "messages": "anthropic"}
_TOO_LONG = {
    "chat": {"message": "This model's maximum context length is 9 tokens."},
    "responses": {
        "code": "context_length_exceeded",
        "message": "Your input exceeds the context window of this model.",
    },
    "anthropic": {"message": "prompt is too long: 10 tokens > 9 maximum"},
}


def run(command):
    return Reply(calls=[("bash", {"command": command})])


def retrieve(spill, **arguments):
    return Reply(calls=[("retrieve_spill", {"spillId": spill, **arguments})])


def spill_in(text):
    return re.search(r"sha256:[0-9a-f]{12,64}", text)[0]


class Loopback(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.script = []
        """Replies in order: a `Reply`, its text, or a function from the request to either."""
        self.summary = Reply(SUMMARY)
        self.limit = None
        """The size of messages above which a request overflows."""
        self.repeats_ids = False
        """Name a reply by its place in the conversation, as some local servers do."""
        self.requests, self.summaries, self.overflows, self.refusals = [], [], [], []
        self._followers, self._open_calls, self._replies = {}, {}, 0

    def answer(self, api, body):
        """The status and the body of the response."""
        seen = wire.see(api, body)
        try:
            last_thinking = self._check(api, body)
        except rules.Refused as refusal:
            self.refusals.append(str(refusal))
            return _error({"message": str(refusal)})
        if self.limit and seen.size > self.limit:
            self.overflows.append(seen)
            if api == "responses" and body.get("stream"):
                return 200, {**wire.responses(Reply(), "x", 0), "error": _TOO_LONG[api]}
            return _error(_TOO_LONG[api])
        reply = self._reply(seen)
        self._replies += 1
        name, tokens = (
            len(seen.messages) if self.repeats_ids else self._replies,
            seen.size // 5 + 20,
        )
        if api == "chat":
            # Only the count shows the Agents SDK that a reply was cut off.
            answer = wire.chat(
                replace(reply, cut_off=reply.cut_off and seen.max_tokens), name, tokens
            )
        elif api == "anthropic":
            signature = rules.signature(body, rules.turns(body["messages"]), last_thinking)
            answer = wire.anthropic(reply, name, tokens, signature, redacted=name % 3 == 0)
        else:
            answer = wire.responses(reply, name, tokens)
            self._followers[answer["output"][0]["id"]] = answer["output"][1]["id"]
            calls = [item["call_id"] for item in answer["output"] if "call_id" in item]
            self._open_calls[body.get("conversation") or answer["id"]] = calls
        return 200, {**answer, "model": body["model"]}

    def _check(self, api, body):
        if api == "responses":
            held = body.get("conversation") or body.get("previous_response_id")
            return rules.check_responses(body, self._followers, self._open_calls.get(held, ()))
        return rules.check_chat(body) if api == "chat" else rules.check_anthropic(body)

    def _reply(self, seen):
        if seen.said and seen.said[-1].endswith(INSTRUCTION):
            self.summaries.append(seen)
            return self.summary
        self.requests.append(seen)
        reply = self.script.pop(0)
        reply = reply(seen) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply


def _error(error):
    return 400, {"type": "error", "error": {"type": "invalid_request_error", **error}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = _APIS[self.path.partition("?")[0].rpartition("/")[2]]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            status, answer = self.server.answer(api, body)
        kind, text = "application/json", json.dumps(answer)
        if status == 200 and body.get("stream"):
            kind, text = "text/event-stream", ""
            for number, event in enumerate(wire.EVENTS[api](answer)):
                numbered = {**event, "sequence_number": number} if api == "responses" else event
                text += f"event: {event['type']}\n" if "type" in event else ""
                text += f"data: {json.dumps(numbered)}\n\n"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
