"""Builders of each format's records, and one short conversation told in all of them."""

CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "bash", "arguments": '{"command":"ls"}'},
}
CHAT = [
    {"role": "user", "content": "list 文件"},
    {"role": "assistant", "content": "Looking.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "a.txt"},
    {"role": "assistant", "content": "One file."},
]


def text(words, kind="text"):
    return {"type": kind, "text": words}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "bash", "input": {"command": "ls"}}


def result(call_id, content="a.txt", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def asks(uuid, parent, *blocks, **more):
    message = {"role": "user", "content": list(blocks)}
    return {"type": "user", "uuid": uuid, "parentUuid": parent, "message": message, **more}


def says(uuid, parent, reply, *blocks, **more):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 9}
    message = {"role": "assistant", "id": reply, "model": "m", "usage": usage, "content": [*blocks]}
    record = {"type": "assistant", "uuid": uuid, "parentUuid": parent, "message": message}
    return {**record, "timestamp": "1970-01-01T00:01:00Z", **more}


def codex(kind, **payload):
    return {"timestamp": "1970-01-01T00:01:00Z", "type": kind, "payload": payload}


def item(role, words):
    return codex("response_item", type="message", role=role, content=[text(words, "input_text")])


def usage(tokens):
    counts = {"input_tokens": tokens, "cached_input_tokens": 50}
    info = {"last_token_usage": counts, "total_token_usage": counts, "model_context_window": 9000}
    return codex("event_msg", type="token_count", info=info)


def event(seq, kind, message, replaces=None):
    data = {"message": message, "usage": {"inputTokens": 10, "cacheReadTokens": 90}}
    operation = replaces and {"op": "replace", "startSeq": replaces[0], "endSeq": replaces[1]}
    return {
        "type": kind,
        "seq": seq,
        "time": 1_700_000_000_000,
        "data": message if kind == "user/message" else data,
        "surfaceOp": operation or "append",
    }


ANTHROPIC = [
    CHAT[0],
    {"role": "assistant", "content": [text("Looking."), use("c1")]},
    {"role": "user", "content": [result("c1", [text("a.txt")])]},
    CHAT[3],
]
CLAUDE_CODE = [
    {"type": "summary", "summary": "Listing", "leafUuid": "5"},
    asks("1", None, text("list 文件")),
    says("2", "1", "r1", text("Looking.")),
    says("3", "2", "r1", use("c1")),
    asks("4", "3", result("c1")),
    says("5", "4", "r2", text("One file.")),
]
CODEX = [
    codex("session_meta", model_provider="openai"),
    codex("turn_context", model="m"),
    item("user", "list 文件"),
    codex("response_item", type="reasoning", summary=[], encrypted_content="x"),
    item("assistant", "Looking."),
    codex("response_item", type="function_call", call_id="c1", **CALL["function"]),
    usage(100),
    codex("response_item", type="function_call_output", call_id="c1", output="a.txt"),
    usage(100),
    item("assistant", "One file."),
    usage(120),
]
_DSH_CALL = {"type": "tool-call", "id": "c1", **CALL["function"]}
DSH = [
    {"type": "session", "version": 4, "id": "s", "createdAt": 1},
    {"type": "request/context", "seq": 0, "data": {"provider": "p", "model": "m"}},
    event(1, "user/message", CHAT[0]),
    event(2, "assistant/message", {"role": "assistant", "content": [text("Looking."), _DSH_CALL]}),
    event(3, "tool/result", {"role": "tool", "toolCallId": "c1", "content": [text("a.txt")]}),
    event(4, "assistant/message", CHAT[3]),
]
_RESPONSE = {"object": "response", "output": [record["payload"] for record in CODEX[3:6]]}
MINI = {
    "trajectory_format": "mini-swe-agent-1.1",
    "info": {"config": {"model": {"model_name": "m"}}},
}
_EXIT = {"role": "exit", "content": "diff", "extra": {}}

#: Each is a file's records.
FORMATS = {
    "chat": [CHAT],
    "chat, a message a line": CHAT,
    "chat under messages": [{"model": "m", "messages": CHAT}],
    "growing requests": [{"messages": CHAT[:1]}, {"messages": CHAT[:3]}, {"messages": CHAT}],
    "anthropic": [ANTHROPIC],
    "responses items": [[r["payload"] for r in CODEX if r["type"] == "response_item"]],
    "claude code": CLAUDE_CODE,
    "claude code in an array": [CLAUDE_CODE],
    "codex": CODEX,
    "dsh": DSH,
    "mini with calls": [{**MINI, "messages": [*CHAT, _EXIT]}],
    "mini with responses": [
        {**MINI, "messages": [CHAT[0], _RESPONSE, CODEX[7]["payload"], CHAT[3], _EXIT]}
    ],
}
