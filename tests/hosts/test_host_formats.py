"""The Anthropic and Responses formats: whatever is cut, the provider's rules still hold."""

import copy
import json
from dataclasses import replace

import pytest
from anthropic.types import Message
from hosts import rules, wire
from hosts.outputs import failing_run
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openai.types.responses import Response
from support import prose, user

from token_optimizer import Usage, adapters
from token_optimizer.providers import anthropic, chat, responses
from token_optimizer.providers.usage import read_usage
from token_optimizer.values import Node

FREE_REWRITES = {"input": 1, "cacheRead": 1, "cacheWrite": 1, "output": 1}
MARKER = {"type": "ephemeral", "ttl": "1h"}


def result(id, content, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def tool_use(id, **more):
    return {"type": "tool_use", "id": id, "name": "bash", "input": {"command": "pytest"}, **more}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def anthropic_step(kind, n):
    """The replies of one step, each with the messages that answer it."""
    a, b, text = f"a{n}", f"b{n}", {"type": "text", "text": f"Step {n}."}
    server = {"type": "server_tool_use", "id": f"s{n}", "name": "code_execution", "input": {}}
    late = {"type": "code_execution_tool_result", "tool_use_id": f"s{n}", "content": []}
    caller = {"type": "code_execution_20250825", "tool_id": f"s{n}"}
    write = tool_use(a) | {"name": "write", "input": {"path": f"{n}.md", "content": prose(n, 1500)}}
    run, answer = failing_run(n), user([result(a, prose(n, 1100))])
    return {
        "plain": [([text, tool_use(a)], [user([result(a, run)])])],
        "write": [([write], [user([result(a, "ok")])])],
        "parallel": [
            ([tool_use(a), tool_use(b)], [user([result(a, [text]), result(b, run), text])])
        ],
        "turn": [([text], [user(f"Now do part {n}.")])],
        "only thinking": [([], [user("Go on.")])],
        "system": [([tool_use(a)], [answer, {"role": "system", "content": f"Rule {n}."}])],
        "paused": [([server], []), ([late, tool_use(a)], [answer])],
        "program": [
            ([server, tool_use(a, caller=caller)], [answer]),
            ([tool_use(b, caller=caller)], [user([result(b, prose(-n, 1100))])]),
            ([late, text], [user("Good.")]),
        ],
    }[kind]


def responses_step(kind, n):
    def call(type, id=f"a{n}", **more):
        return {"type": type, "id": f"item_{id}", "call_id": id, **more}

    def output(type, text, id=f"a{n}", **more):
        return {"type": f"{type}_output", "call_id": id, "output": text, **more}

    def function(id=f"a{n}", **more):
        return call("function_call", id, name="bash", arguments='{"command": "pytest"}', **more)

    said = {"type": "message", "id": f"msg_{n}", "role": "assistant", "content": f"Step {n}."}
    run, inner = failing_run(n), {"caller": {"type": "program", "caller_id": f"p{n}"}}
    answer = output("function_call", run)
    chunk = {"stdout": run, "stderr": "warning", "outcome": {"type": "exit", "exit_code": 1}}
    screen = {"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"}
    asked = {"type": "mcp_approval_request", "id": f"q{n}", "name": "find", "arguments": "{}"}
    approval = {"approval_request_id": f"q{n}"}
    return {
        "plain": [([said, function()], [answer])],
        "parallel": [
            ([function(), function(f"b{n}")], [answer, output("function_call", "", f"b{n}")])
        ],
        "turn": [([{"type": "web_search_call", "id": f"ws_{n}"}, said], [user(f"Now {n}.")])],
        "custom": [
            (
                [call("custom_tool_call", name="write", input=prose(n, 1500))],
                [output("custom_tool_call", "ok")],
            )
        ],
        "shell": [
            (
                [call("shell_call", action={"commands": ["pytest"]})],
                [output("shell_call", [chunk] * 2)],
            )
        ],
        "local shell": [
            (
                [call("local_shell_call", action={"command": ["pytest"]})],
                [{"type": "local_shell_call_output", "id": f"a{n}", "output": run}],
            )
        ],
        "patch": [
            (
                [call("apply_patch_call", operation={"diff": prose(n, 900)})],
                [output("apply_patch_call", None)],
            )
        ],
        "computer": [([call("computer_call", action={})], [output("computer_call", screen)])],
        "approval": [
            ([asked], [{"type": "mcp_approval_response", "approve": True, **approval}]),
            ([{"type": "mcp_call", "id": f"m{n}", "output": "found", **approval}], [user("Good.")]),
        ],
        "program": [
            ([call("program", f"p{n}", code="..."), function(**inner)], [answer | inner]),
            (
                [call("program_output", f"p{n}", result="1") | {"id": f"o{n}"}, said],
                [user("Good.")],
            ),
        ],
    }[kind]


class Anthropic:
    """Checks each request, and signs the thinking of its reply as the API would."""

    name, step = "anthropic", staticmethod(anthropic_step)
    kinds = ("plain", "write", "parallel", "turn", "only thinking", "system", "paused", "program")

    def check(self, request):
        return rules.check_anthropic({"messages": request, "max_tokens": 1})

    def reply(self, request, blocks):
        signature = rules.signature({}, rules.turns(request), self.check(request))
        return [assistant({"type": "thinking", "thinking": "Hm.", "signature": signature}, *blocks)]


class Responses:
    name, step = "responses", staticmethod(responses_step)
    kinds = (
        *("plain", "parallel", "turn", "custom", "shell", "local shell"),
        *("patch", "computer", "approval", "program"),
    )

    def __init__(self):
        self.followers = {}

    def check(self, request):
        running = {item["call_id"] for item in request if item.get("type") == "program"}
        running -= {item["call_id"] for item in request if item.get("type") == "program_output"}
        ends = [{"type": "program_output", "call_id": id} for id in running]
        rules.check_responses({"input": request + ends}, self.followers)

    def reply(self, request, items):
        self.check(request)
        self.followers[id := f"rs_{len(self.followers)}"] = items[0]["id"]
        return [{"type": "reasoning", "id": id, "summary": [], "encrypted_content": "x"}, *items]


@pytest.mark.parametrize("api", [Anthropic, Responses])
def test_no_cut_makes_a_request_that_the_provider_refuses(api, load):
    host, cuts = load(prices=FREE_REWRITES), set()

    @settings(max_examples=12)
    @example(api.kinds * 4, 100_000, False, -1, False)
    @example(api.kinds * 2, 2500, False, -1, True)
    @example(api.kinds * 2, 6000, True, 9, False)
    @given(
        steps=st.lists(st.sampled_from(api.kinds), min_size=12, max_size=30),
        window=st.sampled_from([2500, 6000, 100_000]),
        summarises=st.booleans(),
        overflow_at=st.integers(0, 40),
        keeps_prepared=st.booleans(),
    )
    def converse(steps, window, summarises, overflow_at, keeps_prepared):
        provider, history, asked = api(), [user("Mend the lamp.")], []
        session = host.session(
            adapters.new_id(),
            format=api.name,
            context_window=window,
            summarize=(lambda request: asked.append(request) or "Notes.") if summarises else None,
        )
        for n, kind in enumerate(steps):
            for reply, answers in api.step(kind, n):
                before = copy.deepcopy(history)
                request = session.prepare(history)
                request = (n == overflow_at and session.recover_overflow(history)) or request
                assert history == before
                history = [*(request if keeps_prepared else history)]
                history += provider.reply(request, reply) + answers
        for request in asked:
            provider.check(request)
        cuts.update(e.data["component"] for e in host.log.events(session.id, kind="surface/cut"))

    converse()
    assert cuts >= {"ageing", "summary", "fold"}


def test_a_rewritten_anthropic_result_keeps_its_markers_and_unknown_fields(load):
    inner = {"type": "text", "text": failing_run(), "cache_control": MARKER}
    blocks = [result("a", [inner], future=1), result("b", "ok", cache_control=MARKER)]
    history = [user(), assistant(tool_use("a"), tool_use("b")), user(blocks) | {"trace": 7}]
    sent = load().session("s", format="anthropic").prepare(history)

    short = sent[2]["content"][0]["content"][0]["text"]
    assert len(short) < len(failing_run()) / 5
    blocks = [result("a", [inner | {"text": short}], future=1), blocks[1]]
    assert sent == [*history[:2], user(blocks) | {"trace": 7}]


def test_a_result_that_a_program_reads_stays_whole(load):
    caller = {"type": "code_execution_20250825", "tool_id": "s"}
    history = [user(), assistant(tool_use("a", caller=caller)), user([result("a", failing_run())])]
    assert load().session("a", format="anthropic").prepare(history) == history
    [(calls, answers), _] = responses_step("program", 1)
    history = [user(), *calls, *answers]
    assert load().session("r", format="responses").prepare(history) == history


@pytest.mark.parametrize("kind", ["plain", "shell", "local shell"])
def test_each_kind_of_text_output_is_reduced_in_its_own_shape(kind, load):
    [(calls, [answer])] = responses_step(kind, 1)
    *_, sent = load().session("s", format="responses").prepare([user(), *calls, answer])

    assert len(json.dumps(sent)) < len(json.dumps(answer)) / 5
    assert rules.without(sent, "stdout", "stderr") | {"output": 0} == answer | {"output": 0}
    if kind == "shell":
        assert [chunk["outcome"]["exit_code"] for chunk in sent["output"]] == [1, 1]


def test_the_items_of_a_server_side_compaction_outlive_a_cut(load):
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"}
    history = [user(prose(0, 500)), compaction]
    for n in range(4):
        history += [{"role": "assistant", "content": prose(n, 3000)}, user()]
    sent = load().session("s", format="responses").compact(history)
    assert len(sent) < len(history) and compaction in sent


def test_only_bound_thinking_goes_after_a_cut(load):
    history = [user()]
    for n in range(4):
        thinking = {"type": "thinking", "thinking": prose(n, 3000), "signature": "1"}
        history += [assistant(thinking, tool_use(f"a{n}")), user([result(f"a{n}", "ok")])]
    host = load()
    for model, kinds in [
        ("deepseek-v4-pro", "thinking tool_use"),
        ("claude-opus-5", "thinking tool_use"),
        ("claude-opus-5-6", "tool_use"),
    ]:
        sent = host.session(model, model=model, format="anthropic").compact(history)
        assert [block["type"] for block in sent[1]["content"]] == kinds.split()


def test_anthropic_nodes_ignore_how_a_message_is_stored():
    body = wire.anthropic(wire.Reply("Hi.", [("bash", {"command": "ls"})]), 1, 50, "sig", False)
    found = {"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": "x"}
    body["content"] += [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [found]},
    ]
    message, nodes = Message.construct(**body), anthropic.read(body)
    marked = assistant(*(block | {"cache_control": MARKER} for block in body["content"]))

    assert (nodes[0].text, nodes[0].signed, len(nodes[0].media)) == ("Hi.", True, 2)
    for same in (message, message.model_dump(), assistant(*message.content), marked):
        assert [replace(node, breakpoints=()) for node in anthropic.read(same)] == nodes
    block = {"type": "text", "text": "Hi.", "cache_control": MARKER}
    assert anthropic.read(user([block])) == [
        Node("user", "Hi.", breakpoints=(3600 if MARKER.get("ttl") == "1h" else 300,))
    ]
    assert read_usage(message.usage) == Usage(40, wire.CACHED, wire.WRITTEN, wire.OUTPUT)


def test_responses_nodes_ignore_how_an_item_is_stored():
    body = wire.responses(wire.Reply("Hi.", [("bash", {"command": "ls"})]), 1, 50)
    click = {"type": "click", "button": "left", "x": 1, "y": 2}
    body["output"] += [
        {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": "q"}},
        {"type": "computer_call", "id": "c", "call_id": "c", "action": click},
    ]
    response = Response.construct(**body)
    for item, parsed in zip(body["output"], response.output, strict=True):
        assert responses.read(item) == responses.read(parsed) == responses.read(parsed.model_dump())
    assert read_usage(response.usage) == Usage(43, wire.CACHED, 0, wire.OUTPUT)


@pytest.mark.parametrize(
    ("carried", "signed"),
    [
        ({"thinking_blocks": [{"type": "thinking"}]}, True),
        ({"reasoning_details": [{"format": "anthropic-claude-v1"}], "reasoning": "Hm."}, True),
        ({"reasoning_details": [{"format": "google-gemini-v1"}]}, False),
        ({"reasoning_content": ""}, False),
    ],
)
def test_chat_drops_only_claudes_reasoning(carried, signed):
    bare = {"role": "assistant", "content": "Hi."}
    [node] = chat.read(bare | carried)
    assert node.signed == signed
    assert chat.write(bare | carried, [node]) == (bare if signed else bare | carried)


@pytest.mark.parametrize(
    ("format", "message", "problem"),
    [
        ("anthropic", {"role": "tool", "content": "x"}, "role is not one of user"),
        ("anthropic", user([{"type": "tool_result"}]), "lacks 'tool_use_id'"),
        ("anthropic", {"role": "assistant", "tool_calls": [{}]}, "Chat Completions"),
        ("responses", {"type": "function_call", "name": "x"}, "lacks 'call_id'"),
        ("responses", {"role": "tool", "tool_call_id": "a", "content": "x"}, "Chat Completions"),
        ("responses", "hello", "expected a dictionary"),
        ("chat", user([result("a", "x")]), 'format="anthropic"'),
        ("chat", {"type": "function_call", "call_id": "a"}, 'format="responses"'),
    ],
)
def test_a_message_of_another_shape_is_named(format, message, problem, load):
    with pytest.raises(ValueError, match=f"message 1 .*{problem}"):
        load().session("s", format=format).prepare([user(), message])


THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "stale:"}


@pytest.mark.parametrize(
    "messages",
    [
        [user(), assistant(tool_use("a")), user()],
        [user(), assistant(tool_use("a")), user(), user([result("a", "x")])],
        [user([result("a", "x")])],
        [user(), assistant(THINKING), user()],
        [user(), assistant(), user()],
        [user(), assistant({"type": "web_search_tool_result", "tool_use_id": "s"})],
        [user(), {"role": "system", "content": "Rule."}, user()],
    ],
)
def test_the_anthropic_rules_can_fail(messages):
    with pytest.raises(rules.Refused):
        Anthropic().check(messages)


@pytest.mark.parametrize("missing", range(4))
def test_the_responses_rules_can_fail(missing):
    provider, [(calls, answers)] = Responses(), responses_step("plain", 1)
    items = provider.reply([], calls) + answers
    provider.check(items)
    with pytest.raises(rules.Refused):
        provider.check(items[:missing] + items[missing + 1 :])
