"""The bill and the likely retrievals."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SHARED, assert_paired, exchange, prose, user

from token_optimizer.measure.estimate import estimate
from token_optimizer.providers import chat
from token_optimizer.replay.retrievals import Reader, quotes
from token_optimizer.values import Surface

NO_TOOL = [{"id": "retrieval", "disabled": True}]


def says(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def surface(messages):
    return Surface(node for message in messages for node in chat.read(message))


def size(text):
    return 4 + estimate(text)


def edits(files=6, rounds=4):
    """An agent that reads source files, and edits lines in the middle of each."""
    messages = [user("Rename the fields.")]
    for file in range(files):
        lines = [f"    field_{file}_{n} = compute(source, {n})" for n in range(380)]
        messages += exchange(f"read{file}", "\n".join(lines), "read", path=f"m{file}.py")
        for n in range(rounds):
            old = lines[40 + 95 * n]
            messages += exchange(f"edit{file}.{n}", "Edited.", "edit", old=old, new="    pass")
    return [*messages, says("Done.")]


def test_the_bill_with_no_policy_by_hand(replay, save):
    first, second, third, fourth = (prose(seed, 400) for seed in range(4))
    totals = replay(save([user(first), says(second), user(third), says(fourth)]))["totals"]
    written = size(first) + size(second) + size(third)
    expected = 1.25 * written + 0.1 * size(first) + 5 * (size(second) + size(fourth))
    assert totals["baseline_bill"] == pytest.approx(expected / 1e6)
    assert totals["baseline_prompt_tokens"] == size(first) + written
    assert totals["calls"] == 2


def test_our_tool_definition_is_all_that_a_short_session_pays_for(replay, save):
    path = save([user(), says("Yes."), user(), says("Done.")])
    assert replay(path)["totals"]["bill_ratio"] > 1
    assert replay(path, rows=NO_TOOL)["totals"]["bill_ratio"] == 1


def test_classic_loses_on_a_session_of_edits_and_says_so(replay, command, save):
    path = save(edits())
    totals = replay(path, "--profile", "classic")["totals"]
    assert totals["bill_ratio"] > 1.1
    assert (totals["likely_retrievals"], totals["dearer_sessions"]) == (12, 1)
    shown = command(path, "--profile", "classic").stdout
    assert re.search(r"Loss +≈ \$[\d.]+ +[\d.]+% more", shown)
    assert "does not lower the bill" in shown and "To collect it" not in shown
    assert replay(path, ageing=False)["totals"]["likely_retrievals"] == 0


def test_a_small_window_brings_cuts_that_break_the_cache(replay, save):
    steps = (m for n in range(60) for m in exchange(f"c{n}", prose(n, 1100)))
    path = save([user(), *steps, says("Done.")])
    wide, narrow = (
        replay(path, "--context-window", window, profile="classic") for window in (10**6, 8000)
    )
    assert wide["totals"]["cache_breaks"] == 0 < narrow["totals"]["cache_breaks"]
    assert narrow["totals"]["peak_tokens"] < 8000 < wide["totals"]["peak_tokens"]
    assert narrow["totals"]["baseline_bill"] == wide["totals"]["baseline_bill"]
    assert any("exceed the window" in each for each in narrow["assumptions"])


def test_recorded_usage_sizes_what_the_log_omits(replay, save):
    steps = [m for n in range(35) for m in exchange(f"c{n}", prose(n, 1100))]
    options = "--context-window", 20_000, "--profile", "classic"
    bare = replay(save([user("Go."), *steps]), *options)
    steps[0]["usage"] = {"prompt_tokens": size("Go.") + 9000}
    full = replay(save([user("Go."), *steps]), *options)
    assert [each["sessions"][0]["omitted_tokens"] for each in (bare, full)] == [None, 9000]
    bare, full = bare["totals"], full["totals"]
    assert full["baseline_prompt_tokens"] == bare["baseline_prompt_tokens"] + 35 * 9000
    assert bare["cache_breaks"] == 0 < full["cache_breaks"]  # They count towards the threshold.


def test_a_long_pause_expires_the_cache_on_both_sides(replay, save):
    def after(pause):
        replies = says("Yes.", timestamp=1e9), says("Done.", timestamp=1e9 + pause)
        messages = [user(prose(1, 4000)), replies[0], user(), replies[1]]
        return replay(save(messages, model="claude-sonnet-4-5"), rows=NO_TOOL)["totals"]

    warm, cold = after(60), after(7200)
    rewrite = (4 + round(1.12 * estimate(prose(1, 4000)))) * (1.25 - 0.1) / 1e6
    assert cold["baseline_bill"] == pytest.approx(warm["baseline_bill"] + rewrite)
    assert (cold["bill_ratio"], cold["cache_breaks"]) == (1, 0)


def test_signed_reasoning_holds_ageing_back_as_it_does_live(replay, save):
    steps = [m for n in range(120) for m in exchange(f"c{n}", prose(n, 9000))]
    free = replay(save([user(), *steps]))
    for reply in steps[::2]:
        reply["content"] = [{"type": "thinking", "thinking": "", "signature": "x"}]
    held = replay(save([user(), *steps]))
    assert held["totals"]["cache_breaks"] == 0 < free["totals"]["cache_breaks"]
    assert "signed reasoning" in " ".join(held["assumptions"])


def test_quotes_are_what_nobody_writes_by_chance():
    text = "Yes.\nsrc/cart.py\nparse_amount\nreadFile\n3fa9c21\n+  a line that is long enough"
    expected = {"cart.py", "parse_amount", "readFile", "3fa9c21", "a line that is long enough"}
    assert set(quotes(text)) == expected


@pytest.mark.parametrize(
    ("reply", "elsewhere", "retrieves"),
    [
        ("See parse_amount.", "Carry on.", True),
        ("See parse_amount.", "Fix parse_amount.", False),
        ("See parse_something_new.", "Carry on.", False),
        ('raise ValueError("no amount")', "Carry on.", True),
    ],
)
def test_only_a_quote_of_hidden_text_retrieves(reply, elsewhere, retrieves):
    source = '7: def \x1b[1mparse_amount\x1b[0m():\r\n8:     raise ValueError("no amount")\r\n'
    call, result = exchange("c1", prose(1, 20_000) + source + prose(2, 20_000))
    reader = Reader()
    reader.remember(result)
    request = [user(elsewhere), call, {**result, "content": "[cut]"}]
    assert reader.retrieval_before(says(reply), surface([user(), call, result])) == []
    retrieval = reader.retrieval_before(says(reply), surface(request))
    assert len(retrieval) == 2 * retrieves
    assert_paired(request + retrieval)
    assert reader.retrieval_before(says(reply), surface(request + retrieval)) == []


def test_removed_arguments_can_be_retrieved_too():
    call, _ = exchange(
        "c1", "Written.", "write", content='if ready:\n    say("all systems are go")'
    )
    reader = Reader()
    reader.remember(call)
    [reply, _] = exchange("c2", "", "edit", old='say("all systems are go")')
    assert (
        'say("all systems are go")'
        in reader.retrieval_before(reply, surface([user()]))[1]["content"]
    )


@settings(max_examples=15)
@given(
    st.lists(st.text(max_size=30) | st.integers(1, 15_000).map(lambda n: prose(n, n)), max_size=6)
)
def test_with_nothing_cut_the_two_bills_are_equal(replay, save, results):
    steps = (m for n, text in enumerate(results) for m in exchange(f"c{n}", text, say=text[:90]))
    path = save([user(), *steps, says("Done.")])
    totals = replay(path, rows=NO_TOOL, keepTools=["*"], compaction=False)["totals"]
    assert totals["bill_ratio"] == totals["prompt_ratio"] == 1
    assert totals["calls"] == len(results) + 1


@pytest.mark.skipif(not (SHARED / "judge").exists(), reason="the benchmark is not in ../shared")
def test_it_agrees_with_an_independent_benchmark(replay, deepseek_tokenizer, tmp_path):
    (sessions := tmp_path / "sessions").mkdir()
    for path in sorted(SHARED.glob("data/sessions/*.gz"))[::3]:  # A third, to keep it quick.
        shutil.copy(path, sessions)
    judge = [sys.executable, "-B", SHARED / "judge/judge.py", "sessions", "product", "--json"]
    with subprocess.Popen([*judge, "--data", sessions], stdout=subprocess.PIPE) as judged:
        report = replay(sessions, "--context-window", 10**6, tokenizer=deepseek_tokenizer)
        expected = json.load(judged.stdout)["bill"]
    assert report["totals"]["bill_ratio"] == pytest.approx(expected, abs=0.03)
