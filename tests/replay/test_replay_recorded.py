"""Logs that hold their own bill."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from support import prose

from token_optimizer.replay.logs import read_log

MODEL = "claude-sonnet-4-5"
OUTPUT = prose(1, 900)


def lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def claude_code(bills, prefix="a"):
    records = [{"type": "user", "message": {"role": "user", "content": "Go."}}]
    for number, (read, written) in enumerate(bills):
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "output_tokens": 100}
        usage |= {"cache_creation_input_tokens": written}
        usage |= {"cache_creation": {"ephemeral_1h_input_tokens": written}}
        reply = {"id": f"m{number}", "model": MODEL, "content": "Yes.", "usage": usage}
        records.append(
            {"type": "assistant", "message": reply | {"usage": usage | {"output_tokens": 1}}}
        )
        records.append({"type": "assistant", "message": reply})
        records.append({"type": "user", "message": {"role": "user", "content": "More."}})
    return [each | {"uuid": f"{prefix}{n}", "sessionId": prefix} for n, each in enumerate(records)]


def pi():
    usage = {"input": 10, "cacheRead": 900, "cacheWrite": 90, "output": 5}
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "ls"}}
    reply = {"role": "assistant", "model": MODEL, "usage": usage}
    messages = [
        {"role": "user", "content": "Go."},
        reply | {"content": [call], "timestamp": 1e12},
        {"role": "toolResult", "toolCallId": "c", "content": [{"type": "text", "text": OUTPUT}]},
        reply | {"content": [{"type": "text", "text": "Done."}], "timestamp": 1e12 + 9},
    ]
    header = {"type": "session", "id": "s", "timestamp": "2026-01-01T00:00:00Z", "cwd": "."}
    entries = ({"type": "message", "message": each} for each in messages)
    return [
        header,
        *(e | {"id": str(n), "parentId": str(n - 1) if n else None} for n, e in enumerate(entries)),
    ]


def gemini():
    tokens = {"input": 1000, "cached": 900, "output": 2, "thoughts": 3}
    reply = {"type": "gemini", "model": "gemini-2.5-pro", "tokens": tokens}
    result = [{"functionResponse": {"response": {"output": OUTPUT}}}]
    call = {"id": "c", "name": "bash", "args": {"command": "ls"}, "result": result}
    return [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "1", "type": "user", "content": [{"text": "Go."}]},
        reply | {"id": "2", "content": ""},
        {"$set": {"lastUpdated": "2026-01-01T00:00:00Z"}},
        reply | {"id": "2", "content": "", "toolCalls": [call]},
        {"id": "3", "type": "user", "content": result},
        reply | {"id": "4", "content": "Done."},
    ]


def opencode():
    tokens = {"input": 10, "output": 2, "reasoning": 3, "cache": {"read": 900, "write": 90}}
    reply = {"role": "assistant", "modelID": MODEL, "tokens": tokens}
    state = {"status": "completed", "input": {"command": "ls"}, "output": OUTPUT}
    call = {"type": "tool", "tool": "bash", "callID": "c", "state": state}
    return [
        {"info": {"role": "user"}, "parts": [{"type": "text", "text": "Go."}]},
        {"info": reply | {"time": {"created": 1e12}}, "parts": [{"type": "step-start"}, call]},
        {"info": reply | {"time": {"created": 2e12}}, "parts": [{"type": "text", "text": "Done."}]},
    ]


def opencode_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE session (id, time_created); INSERT INTO session VALUES ('s', 1);"
            "CREATE TABLE message (id, session_id, time_created, data);"
            "CREATE TABLE part (id, message_id, session_id, data);"
        )
        for n, message in enumerate(opencode()):
            database.execute(
                "INSERT INTO message VALUES (?, 's', ?, ?)", (n, n, json.dumps(message["info"]))
            )
            parts = [(at, n, json.dumps(part)) for at, part in enumerate(message["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, 's', ?)", parts)
    return path


@pytest.mark.parametrize("agent", ["pi", "gemini", "opencode export", "opencode"])
def test_each_agents_log_tells_the_same_conversation(tmp_path, agent):
    logs = {
        "pi": pi(),
        "gemini": gemini(),
        "opencode export": [{"info": {}, "messages": opencode()}],
    }
    path = (
        lines(tmp_path / "log.jsonl", logs[agent])
        if agent in logs
        else opencode_database(tmp_path / "opencode.db")
    )
    (recording,) = read_log(path)
    assert [each["content"] for each in recording.messages] == ["Go.", None, OUTPUT, "Done."]
    usages = [reply.usage for reply in recording.replies.values()]
    assert [(each.prompt, each.cache_read, each.output) for each in usages] == [(1000, 900, 5)] * 2


def test_a_compaction_keeps_what_pi_kept_and_a_rewind_is_still_billed(tmp_path):
    summary = {"type": "compaction", "id": "4", "parentId": "3", "summary": "Notes."}
    last = pi()[-1]
    more = [
        summary | {"firstKeptEntryId": "3"},
        *(last | {"id": id, "parentId": "4"} for id in "56"),
    ]
    before, after = read_log(lines(tmp_path / "pi.jsonl", [*pi(), *more]))
    assert [each["content"] for each in after.messages] == ["Notes.", "Done.", "Done."]
    assert (len(before.replies), list(after.replies), len(after.other_replies)) == (2, [2], 1)
    rewound = [*gemini(), {"$rewindTo": "4"}, gemini()[-1] | {"id": "5"}]
    assert [len(each.replies) for each in read_log(lines(tmp_path / "g.jsonl", rewound))] == [2, 1]


def test_the_baseline_is_the_recorded_usage_at_list_prices(replay, tmp_path):
    bills = [(0, 10_000), (10_000, 1000), (11_000, 1000), (0, 13_000)]
    totals = replay(lines(tmp_path / "a.jsonl", claude_code(bills)), prices=None)["totals"]
    assert totals["baseline_bill"] == pytest.approx((21_000 * 0.3 + 25_000 * 6 + 400 * 15) / 1e6)
    spent = {
        key: share * totals["baseline_bill"] * 1e6
        for key, share in totals["baseline_shares"].items()
    }
    expected = {"history": 300, "rewrites": 12_000, "new_text": 18_000, "output": 6000}
    assert spent == pytest.approx(expected | {"system_and_tools": 126_000, "other": 0}, rel=0.02)


def test_history_that_a_fork_copies_counts_once(replay, tmp_path):
    bills = [(1000 * n, 1000) for n in range(5)]
    lines(tmp_path / "logs/parent.jsonl", claude_code(bills[:3]))
    whole = replay(lines(tmp_path / "logs/fork.jsonl", claude_code(bills, "b")))["totals"]
    both = replay(tmp_path / "logs")["totals"]
    assert (both["calls"], both["baseline_bill"]) == (5, whole["baseline_bill"])


def test_stand_in_prices_stay_out_of_the_money(replay, save, tmp_path):
    alone = replay(lines(tmp_path / "logs/a.jsonl", claude_code([(0, 900)])), prices=None)["totals"]
    save([{"role": "user", "content": prose(1, 9000)}, {"role": "assistant", "content": "Yes."}])
    both = replay(tmp_path / "logs", prices=None)["totals"]
    assert (both["sessions"], both["baseline_bill"]) == (2, alone["baseline_bill"])


def test_with_no_path_it_finds_the_installed_agents_logs(replay, command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "XDG_DATA_HOME",
        "PI_CODING_AGENT_DIR",
        "GEMINI_CLI_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    sample = command().stdout
    assert "This is the scripted sample" in sample and re.search("optimizer run .* claude", sample)
    lines(tmp_path / ".claude/projects/p/a.jsonl", claude_code([(0, 900)]))
    lines(tmp_path / ".pi/agent/sessions/p/a.jsonl", pi())
    lines(tmp_path / ".gemini/tmp/p/chats/session-1.jsonl", gemini())
    opencode_database(tmp_path / ".local/share/opencode/opencode.db")
    formats = {each["format"] for each in replay()["sessions"]}
    assert formats == {"claude-code", "pi", "gemini-cli", "opencode"}
    assert "sample" not in command().stdout


def test_codexs_built_in_shell_and_patch_calls_are_read(tmp_path):
    items = [
        {"type": "message", "role": "user", "content": "Go."},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "a.py"}]},
        {"type": "apply_patch_call", "call_id": "b", "operation": {"diff": "+x"}},
        {"type": "apply_patch_call_output", "call_id": "b", "status": "failed", "output": "No."},
    ]
    records = [{"type": "response_item", "payload": item} for item in items]
    (recording,) = read_log(lines(tmp_path / "c.jsonl", records))
    results = [(m["content"], "is_error" in m) for m in recording.messages if m["role"] == "tool"]
    assert results == [("a.py", False), ("No.", True)]
