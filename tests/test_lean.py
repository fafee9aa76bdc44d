"""The lean profile's gate, through the public interface."""

import json
import re

import pytest
from support import ANTHROPIC_PRICES, ROOT, exchange, prose, read_back, user

from token_optimizer.values.messages import spill_id

LOG = "".join(f"12:00:00 worker handled request {i} in 5 ms\n" for i in range(300))
SOURCE = "".join(f"def check_{i}(x):\n    return x == {i}\n" for i in range(300))


@pytest.fixture
def call(load):
    """Makes one more call in a conversation, and returns what the model is shown."""
    messages = [user()]
    session = load().session("lean", model="unknown", context_window=1_000_000)

    def call(text, tool="bash", **arguments):
        arguments = arguments or {"command": "./run"}
        messages.extend(exchange(f"call-{len(messages)}", text, tool, **arguments))
        return session.prepare(messages)[-1]["content"]

    call.session = session
    return call


def test_a_run_is_reduced_and_its_gap_can_be_retrieved(call):
    shown = call(LOG)
    assert "[lines 2-299 omitted]" in shown
    spill = shown.split("[SPILL_ID: ")[1].split(";")[0]
    arguments = {"spillId": spill, "startLine": 298, "endLine": 298}
    assert "request 297 " in call.session.call_tool("retrieve_spill", arguments)


def test_a_small_saving_is_not_worth_a_marker(call):
    text = "".join(f"{'the same long, plain words ' * 3}{i}\n" for i in range(14))
    assert len(text) > 1100
    assert call(text + "x" * 100) == text + "x" * 100


def test_a_longer_history_needs_a_larger_saving(load):
    def shown(history_chars):
        messages = [user(prose(1, history_chars)), *exchange("c", LOG[:2000], command="./run")]
        session = load(prices=ANTHROPIC_PRICES).session(str(history_chars))
        return session.prepare(messages)[-1]["content"]

    assert "SPILL_ID" in shown(100) and shown(1_500_000) == LOG[:2000]


def test_matches_that_are_only_regrouped_need_a_smaller_saving(call):
    rows = [f"src/pay.py:{i}:{'    total = charge(order, retry)' * 2}" for i in range(70)]
    shown = call("\n".join(rows), command="rg -n charge")
    assert shown.endswith("restated, with nothing left out]")
    assert all(row.removeprefix("src/pay.py:") in shown for row in rows)


@pytest.mark.parametrize("opening", ['{"plan": "pro"}', "Plan: 3 to add, 0 to change"])
def test_output_that_only_opens_like_a_plan_is_reduced(call, opening):
    assert "SPILL_ID" in call(f"{opening}\n{LOG}")


def test_a_read_stays_exact_but_a_printed_log_does_not(call):
    assert call(SOURCE, command="cat checks.py") == SOURCE
    assert "SPILL_ID" in call(LOG, command="cat app.log")


def test_a_read_above_the_ceiling_keeps_an_exact_start(call):
    text = SOURCE * 20
    start, _ = call(text, "read", path="checks.py").split("[lines ", 1)
    assert text.startswith(start)
    assert 40_000 < len(start) < 120_000


def test_a_lock_file_is_folded_out_of_a_diff_that_is_read(call):
    lock = "diff --git a/uv.lock b/uv.lock\n@@ -1 +1,900 @@\n" + "+name = 'package'\n" * 900
    source = "diff --git a/a.py b/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
    shown = call(lock + source, command="git diff")
    assert source in shown
    assert "package" not in shown


def test_output_that_nothing_folds_is_still_held_to_the_ceiling(call):
    names = (f"{i:x}".translate(str.maketrans("0123456789", "ghijklmnop")) for i in range(3900))
    text = "".join(f"{name * 20}\n" for name in names)
    assert 20_000 < call.session.agent.counter.count(call(text)) <= 25_000


def test_a_call_repeated_at_once_is_shown_whole_one_time(call):
    assert [call(LOG) == LOG for _ in range(5)] == [False, True, False, False, False]


def test_a_new_description_is_still_the_same_call(call):
    call(LOG, command="./run", description="Run it")
    assert call(LOG, command="./run", description="See all of it") == LOG


def test_other_output_another_call_or_a_later_call_is_no_repeat(call):
    call(LOG)
    assert "SPILL_ID" in call(LOG + "done\n")
    assert "SPILL_ID" in call(LOG + "done\n", command="./other")
    assert "SPILL_ID" in call(LOG)


def test_a_repeat_above_the_ceiling_is_shown_up_to_it(call):
    text = LOG * 10
    sizes = [len(call(text)) for _ in range(4)]
    assert sizes[0] == sizes[2] == sizes[3] < 40_000 < sizes[1] < len(text)


@pytest.mark.parametrize(
    "text",
    [
        f"The user doesn't want to proceed with this tool use. They said:\n{LOG}",
        f"User has approved your plan.\n{LOG}",
        f'<skill name="deploy">\n{LOG}',
    ],
    ids=["refusal", "plan", "skill"],
)
def test_instructions_stay(call, text):
    assert call(text) == text


def test_keep_tools_are_not_reduced(call):
    assert call(LOG, "todo_write") == LOG


def test_far_above_the_ceiling_data_is_sampled_but_source_gets_the_ceiling(call):
    rows = "".join(f"{n}: record alpha delta harbor vector\n" for n in range(27_000))
    count = call.session.agent.counter.count
    assert 6000 < count(call(rows, "export", table="evidence")) <= 8000
    assert call(SOURCE * 40, "read", file_path="checks.py").startswith(SOURCE * 4)


def test_every_failure_keeps_its_title(call):
    log = (ROOT / "docs" / "samples" / "pytest.log").read_text(encoding="utf-8")
    titles, shown = re.findall(r"(?m)^___+ test_.*", log), call(log)
    assert len(titles) == 7 and all(title in shown for title in titles) and shown != log


REMINDERS = [f"<system-reminder>\n{text}\n</system-reminder>" for text in ("No push.", "New day.")]


@pytest.mark.parametrize("text", [LOG, SOURCE * 20], ids=["noise", "above-the-ceiling"])
def test_a_result_is_reduced_and_keeps_every_reminder(call, text):
    half = text.index("\n", len(text) * 2 // 3) + 1
    shown = call(f"{text[:half]}{REMINDERS[0]}\n{text[half:]}\n{REMINDERS[1]}")
    assert len(shown) < len(text) and [shown.count(each) for each in REMINDERS] == [1, 1]


def anthropic(load, content, tool="Bash", flags=None, **settings):
    use = {"type": "tool_use", "id": "t", "name": tool, "input": {"command": "./run"}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": content, **(flags or {})}
    history = [user(), {"role": "assistant", "content": [use]}, user([result])]
    session = load(**settings).session("s", format="anthropic")
    request = session.prepare(history)
    assert session.prepare(request) == request == session.prepare(history)
    return session, request[-1]["content"][0]["content"]


def text_block(text):
    return {"type": "text", "text": text}


def test_a_failing_command_that_its_client_has_cut_is_reduced_and_promises_no_more(load):
    cut = f"{LOG[:3000]}…9000 tokens truncated…{LOG[-3000:]}"
    _, shown = anthropic(load, f"Exit code 1\n{cut}", flags={"is_error": True})
    assert len(shown) < 1000 and "Exit code 1" in shown and "9000 tokens truncated" in shown
    assert "complete" not in shown


@pytest.mark.parametrize("name", ["mcp__spill__retrieve_spill", "spill_retrieve_spill"])
def test_a_retrieval_is_never_reduced_whatever_its_prefix(call, name):
    assert call(LOG, name, spillId="x") == LOG


def test_text_blocks_stay_apart(load):
    session, [shown] = anthropic(load, [*map(text_block, ["a.py", "b.py", LOG])])
    assert shown["text"].startswith("a.py\nb.py\n12:00:00")
    assert read_back(session, spill_id(f"a.py\nb.py\n{LOG}"))


def test_text_beside_a_screenshot_is_reduced_and_the_screenshot_stays(load):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    page = "".join(f'- link "Product {n}" [ref=e{n}]\n' for n in range(20_000))
    _, [kept, text] = anthropic(load, [image, text_block(page)])
    assert kept == image and "Product 7" in text["text"] and len(text["text"]) < 100_000


def code_mode(load, *commands):
    """Codex calls its tools from JavaScript, and gets each one's output inside JSON."""
    code = "\n".join(
        f"text(await tools.exec_command({json.dumps({'cmd': c})}));" for c, _ in commands
    )
    parts = [json.dumps({"exit_code": 1, "output": output}) for _, output in commands]
    output = [{"type": "input_text", "text": t} for t in ["Script completed\nOutput:\n", *parts]]
    history = [
        user(),
        {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": code},
        {"type": "custom_tool_call_output", "call_id": "c", "output": output},
    ]
    session = load().session(code[:99].replace("\n", ""), format="responses")
    return session, output, session.prepare(history)[-1]["output"]


def test_in_code_mode_a_read_stays_exact(load):
    _, given, shown = code_mode(load, ("cat checks.py", SOURCE), ("./run", LOG))
    assert shown == given


def test_in_code_mode_each_failure_stays_and_a_gap_comes_back_as_text(load):
    failing = LOG.replace("request 150 in 5 ms", 'request 150 "FAILED"')
    session, _, [shown] = code_mode(load, ("./a", LOG), ("./b", failing))
    assert 'request 150 "FAILED"' in shown["text"] and len(shown["text"]) < 1500
    first, last = map(int, re.search(r"lines (\d+)-(\d+) omitted", shown["text"]).groups())
    spill = re.search(r"sha256:\w+", shown["text"])[0]
    gap = session.call_tool(
        "retrieve_spill", {"spillId": spill, "startLine": first, "endLine": last}
    )
    rows = [row.partition(": ")[2] for row in gap.split("\n")[1:]]
    assert rows == LOG.split("\n")[1 : 2 + last - first]


def test_a_tool_can_be_whole_when_new_and_aged_later(load):
    tools = {"crm_*": {"reduce": False}, "crm_policy": {"age": False}}
    session = load(tools=tools, prices=ANTHROPIC_PRICES | {"cacheRead": 1}).session("s")
    history = [user(), *exchange("a", LOG, "crm_policy"), *exchange("b", LOG + "!", "CRM_find")]
    assert session.prepare(history) == history
    for n in range(60):
        history += exchange(f"c{n}", prose(n, 4000), command=f"./step {n}")
        request = session.prepare(history)
    texts = [message["content"] for message in request]
    assert LOG in texts and LOG + "!" not in texts


def test_a_tool_can_have_a_budget(load):
    session, shown = anthropic(load, prose(1, 30_000), tools={"bash": {"budgetTokens": 1000}})
    assert 800 < session.agent.counter.count(shown) <= 1000
