"""The lean profile's gate, through the public interface."""

import re

import pytest
from support import ROOT, exchange, user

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
    assert "[lines 2-298 omitted]" in shown
    spill = shown.split("[SPILL_ID: ")[1].split(";")[0]
    arguments = {"spillId": spill, "startLine": 298, "endLine": 298}
    assert "request 297 " in call.session.call_tool("retrieve_spill", arguments)


def test_a_small_saving_is_not_worth_a_marker(call):
    text = "".join(f"{'the same long, plain words ' * 3}{i}\n" for i in range(16))
    assert len(text) > 1200
    assert call(text) == text


def test_matches_that_are_only_regrouped_need_a_smaller_saving(call):
    rows = [f"src/pay.py:{i}:{'    total = charge(order, retry)' * 2}" for i in range(70)]
    shown = call("\n".join(rows), command="rg -n charge")
    assert "SPILL_ID" in shown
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
    assert len(call(text)) < len(text) / 3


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
    text = LOG * 20
    sizes = [len(call(text)) for _ in range(4)]
    assert sizes[0] == sizes[2] == sizes[3] < 40_000 < sizes[1] < len(text)


@pytest.mark.parametrize(
    "text",
    [
        f"The user doesn't want to proceed with this tool use. They said:\n{LOG}",
        f"User has approved your plan.\n{LOG}",
        f'<skill name="deploy">\n{LOG}',
        f"{LOG}<system-reminder>Do not push.</system-reminder>\n",
    ],
    ids=["refusal", "plan", "skill", "reminder"],
)
def test_instructions_stay(call, text):
    assert call(text) == text


def test_keep_tools_are_not_reduced(call):
    assert call(LOG, "todo_write") == LOG


def test_filler_above_the_ceiling_gets_a_preview_but_source_gets_the_ceiling(call):
    filler = "".join(
        f"{n}: record alpha delta harbor vector lantern granite\n" for n in range(27_000)
    )
    assert len(call(filler, "read", file_path="evidence.txt")) < 10_000
    assert call(SOURCE * 40, "read", file_path="checks.py").startswith(SOURCE * 4)


def test_every_failure_keeps_its_title(call):
    log = (ROOT / "docs" / "samples" / "pytest.log").read_text(encoding="utf-8")
    titles, shown = re.findall(r"(?m)^___+ test_.*", log), call(log)
    assert len(titles) == 7 and all(title in shown for title in titles) and shown != log
