import gzip
import json
from pathlib import Path

import pytest
from logs.samples import (
    ANTHROPIC,
    CALL,
    CHAT,
    CLAUDE_CODE,
    CODEX,
    DSH,
    FORMATS,
    MINI,
    asks,
    codex,
    event,
    item,
    result,
    says,
    text,
    usage,
    use,
)

from token_optimizer import Usage
from token_optimizer.replay.logs import Reply, find_logs, read_log

DATA = Path(__file__).parents[2].parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="../shared/data is absent")


def contents(recording):
    return [message["content"] for message in recording.messages]


def unsigned(recording):
    return [{k: v for k, v in m.items() if k != "thinking_blocks"} for m in recording.messages]


def prompts(recording):
    return [reply.usage and reply.usage.prompt for reply in recording.replies.values()]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_tells_the_same_conversation(read, name):
    (recording,) = read(FORMATS[name])
    assert unsigned(recording) == CHAT
    assert list(recording.replies) == [1, 3]
    assert recording.notes == ()


@pytest.mark.parametrize(
    ("records", "provider", "time"),
    [(CLAUDE_CODE, None, 60), (CODEX, "openai", 60), (DSH, "p", 1_700_000_000)],
)
def test_route_usage_and_time(read, records, provider, time):
    (recording,) = read(records)
    assert (recording.model, recording.provider) == ("m", provider)
    assert (prompts(recording)[0], recording.replies[1].time) == (100, time)


def test_an_anthropic_request_keeps_system_tools_errors_images_and_thinking(read):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    messages = [
        CHAT[0],
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, use("c1")]},
        {"role": "user", "content": [result("c1", [image], is_error=True), text("stop")]},
    ]
    tools = [{"name": "bash", "input_schema": {"type": "object"}}]
    (recording,) = read([{"system": [text("Be brief.")], "tools": tools, "messages": messages}])
    system, _, reply, answer, user = recording.messages
    assert system == {"role": "system", "content": "Be brief."}
    assert reply["reasoning_content"] == "hm"
    assert answer["is_error"]
    assert answer["content"][0]["image_url"] == {"url": "data:image/png;base64,AA"}
    assert user == {"role": "user", "content": "stop"}
    assert recording.tools[0]["function"]["parameters"] == {"type": "object"}


@pytest.mark.parametrize(
    "records",
    [CODEX, [[CHAT[0], *(CODEX[at]["payload"] for at in (3, 4, 5, 7, 9))]]],
    ids=["codex", "responses"],
)
def test_encrypted_reasoning_marks_its_own_reply_as_signed(read, records):
    (recording,) = read(records)
    assert [bool(each.get("thinking_blocks")) for each in recording.messages] == [0, 1, 0, 0]
    assert unsigned(recording) == CHAT


def test_text_is_kept_whatever_its_part_is_called_and_counts_may_be_floats(read):
    reply = {"role": "Assistant", "content": [text("b", "Text")], "usage": {"prompt_tokens": 7.0}}
    (recording,) = read([{"role": "user", "content": [{"text": "a"}]}, reply])
    assert (contents(recording), prompts(recording)) == (["a", "b"], [7])


def test_each_list_of_a_file_is_a_recording(read):
    first, second = read([{"messages": CHAT}, ANTHROPIC])
    assert (first.name[-2:], second.name[-2:]) == ("#1", "#2")


def test_calls_and_results_are_paired_or_left_out_with_a_note(read):
    both = {"role": "assistant", "content": None, "tool_calls": [CALL, {**CALL, "id": "lost"}]}
    stray = {"role": "tool", "tool_call_id": "stray", "content": "?"}
    (recording,) = read([[CHAT[0], both, CHAT[0], stray, CHAT[2]]])
    assert recording.messages == [CHAT[0], {**both, "tool_calls": [CALL]}, CHAT[2], CHAT[0]]
    assert set(recording.notes) == {
        "left out calls without a result: 1",
        "left out results without a call: 1",
    }


def test_a_reused_call_id_keeps_each_result(read):
    messages = [*CHAT[:3], CHAT[1], {**CHAT[2], "content": "b.txt"}]
    assert read([messages])[0].messages == messages


@pytest.mark.parametrize(
    "fenced",
    [
        "```bash\nls\n```",
        "```mswea_bash_command\nls\n```",
        "<mswea_bash_command>ls</mswea_bash_command>",
    ],
)
def test_mini_swe_agents_commands_become_calls(read, fenced):
    response = {"created": 60, "usage": {"prompt_tokens": 7}}
    reply = {"role": "assistant", "content": f"Look.\n{fenced}", "extra": {"response": response}}
    output = {"role": "user", "content": "<returncode>0</returncode>\n<output>a</output>"}
    refusal = {"role": "user", "content": "Command not executed."}
    (recording,) = read([{**MINI, "messages": [CHAT[0], reply, output, reply, refusal]}])
    assert [m["role"] for m in recording.messages[1:]] == ["assistant", "tool", "assistant", "user"]
    assert recording.messages[1]["tool_calls"][0]["function"] == CALL["function"]
    assert (recording.model, recording.replies[1]) == ("m", Reply(Usage(7), 60))


def test_claude_code_parallel_calls_fork_the_tree(read):
    (recording,) = read(
        [
            asks("1", None, text("go")),
            says("2", "1", "r1", use("a")),
            says("3", "2", "r1", use("b")),
            asks("4", "3", result("b", "B")),
            asks("5", "2", result("a", "A")),
            says("6", "5", "r2", text("done")),
        ]
    )
    assert contents(recording) == ["go", None, "A", "B", "done"]
    assert recording.notes == ()


def test_claude_code_follows_the_last_branch(read):
    again = [asks("6", "4", text("no")), says("7", "6", "r3", text("Sorry."))]
    (recording,) = read(CLAUDE_CODE + again)
    assert contents(recording)[2:] == ["a.txt", "no", "Sorry."]
    assert recording.notes == ("left out rewound replies: 1",)


def test_claude_code_sidechains_are_recordings_of_their_own(read):
    side = [
        asks("s1", None, text("search"), isSidechain=True),
        says("s2", "s1", "r9", text("found"), isSidechain=True),
    ]
    main, child = read(CLAUDE_CODE[:4] + side + CLAUDE_CODE[4:])
    assert (main.messages, contents(child)) == (CHAT, ["search", "found"])


def test_claude_code_repeats_lost_links_and_api_errors(read):
    more = [
        says("6", "5", "r3", text("API Error"), isApiErrorMessage=True),
        asks("7", "not-in-the-file", text("again")),
        says("8", "7", "r4", text("ok")),
    ]
    (recording,) = read(CLAUDE_CODE + CLAUDE_CODE + more)
    assert contents(recording)[3:] == ["One file.", "again", "ok"]


@pytest.mark.parametrize("parent", ["7", "5"], ids=["after the summary", "after the kept tail"])
def test_claude_code_compaction_starts_a_recording(read, parent):
    segment = {"headUuid": "5", "tailUuid": "5", "anchorUuid": "7"}
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "6", "parentUuid": None}
    more = [
        {**boundary, "compactMetadata": {"preservedSegment": segment}},
        asks("7", "6", text("summary"), isCompactSummary=True),
        asks("8", parent, text("next")),
        says("9", "8", "r3", text("ok")),
    ]
    before, after = read(CLAUDE_CODE + more)
    assert before.messages == CHAT
    assert contents(after) == ["summary", "One file.", "next", "ok"]
    assert list(after.replies) == [3]


def test_codex_usage_may_come_before_or_after_its_reply(read):
    early = [*CODEX[:3], usage(100), *CODEX[3:6], CODEX[7], usage(120), CODEX[9]]
    assert prompts(read(CODEX)[0]) == prompts(read(early)[0]) == [100, 120]


def test_codex_free_form_calls_and_instructions(read):
    (recording,) = read(
        [
            codex("session_meta", base_instructions={"text": "Be brief."}),
            item("user", "go"),
            codex("response_item", type="custom_tool_call", call_id="c", name="patch", input="+a"),
            codex("response_item", type="custom_tool_call_output", call_id="c", output="ok"),
        ]
    )
    assert contents(recording) == ["Be brief.", "go", None, "ok"]
    assert recording.messages[2]["tool_calls"][0]["function"]["arguments"] == '{"input":"+a"}'


def test_codex_rollback_removes_the_turn(read):
    undone = [item("user", "oops"), item("assistant", "hm"), item("user", "<turn_aborted>")]
    (recording,) = read(
        [*CODEX, *undone, codex("event_msg", type="thread_rolled_back", num_turns=1)]
    )
    assert unsigned(recording) == CHAT
    assert recording.notes == ("left out rewound replies: 1",)


@pytest.mark.parametrize(
    "payload",
    [
        {"message": "summary"},
        {"replacement_history": [CHAT[0], item("user", "summary")["payload"]]},
    ],
)
def test_codex_compaction_starts_a_recording(read, payload):
    before, after = read(
        [*CODEX, codex("compacted", **payload), item("assistant", "ok"), usage(70)]
    )
    assert unsigned(before) == CHAT
    assert (contents(after), prompts(after)) == (["list 文件", "summary", "ok"], [70])
    assert (after.model, after.context_window) == ("m", 9000)


def test_dsh_keeps_the_original_of_a_pruned_result(read):
    pruned = event(5, "tool/result", {"role": "tool", "toolCallId": "c1", "content": "…"}, (3, 3))
    (recording,) = read([*DSH, pruned, event(6, "assistant/message", CHAT[3])])
    assert recording.messages[2] == CHAT[2]
    assert prompts(recording) == [100, 100, 100]


def test_dsh_forks_do_not_replay_their_parents_requests(read):
    seed = [{**DSH[0], "isSeeded": True}, *DSH[1:]]
    end = {"type": "session/end-seed", "seq": 5, "data": {"inherited": True}}
    own = [event(6, "user/message", CHAT[0]), event(7, "assistant/message", CHAT[3])]
    assert read(seed) == []
    (recording,) = read([*seed, end, *own])
    assert (recording.messages[:4], list(recording.replies)) == (CHAT, [5])


def test_dsh_summaries_replace_by_position_not_by_seq(read):
    def summary(seq, words, replaces):
        return event(seq, "user/message", {"role": "user", "content": words}, replaces)

    def reply(seq):
        return event(seq, "assistant/message", {"role": "assistant", "content": f"reply {seq}"})

    _, second, third = read(
        [*DSH, summary(5, "S", (1, 3)), reply(6), summary(7, "T", (5, 4)), reply(8)]
    )
    assert (contents(second), list(second.replies)) == (["S", "One file.", "reply 6"], [2])
    assert contents(third) == ["T", "reply 6", "reply 8"]


@needs_data
@pytest.mark.parametrize(
    ("name", "model", "replies", "first_prompt"),
    [
        ("claude-code.jsonl", "claude-opus-4-8", [32], 28631),
        ("codex-rollout.jsonl", "gpt-5.5", [4], 13337),
        ("dsh-session.jsonl", "deepseek-v4-flash", [4, 1], 5531),
        ("mini-swe-agent.traj.json", "google/gemini-3-pro-preview", [37], 1446),
    ],
)
def test_real_logs(name, model, replies, first_prompt):
    recordings = read_log(DATA / "logs" / name)
    assert [len(recording.replies) for recording in recordings] == replies
    assert (recordings[0].model, prompts(recordings[0])[0]) == (model, first_prompt)


@needs_data
def test_real_sessions_come_through_unchanged():
    paths = find_logs(DATA / "sessions")
    assert paths
    for path in paths:
        (recording,) = read_log(path)
        assert recording.messages == json.loads(gzip.decompress(path.read_bytes()))["messages"]
