import copy
import json
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ANTHROPIC_PRICES, assert_paired, exchange, prose, read, read_back, source, user

from token_optimizer import Host
from token_optimizer.providers import chat
from token_optimizer.values.messages import spill_id

FREE_REWRITES = ANTHROPIC_PRICES | {"cacheRead": 1.25}
SIGNED = {"thinking_blocks": [{"type": "thinking", "signature": "x" * 2000}]}


def work(steps):
    """An agent that reads a file, then edits it."""
    history = [user("Tidy the handlers.")]
    for number in range(0, steps, 2):
        history += read(f"r{number}", number, lines := source(number))
        edit = {"old_string": "\n".join(lines[5:8]), "new_string": f"    order.close({number})"}
        edit["file_path"] = f"src/{number}.py"
        history += exchange(f"e{number}", "Done.", "edit", f"Editing {number}.", **edit)
    return history


def runs(steps, first=0):
    """Commands that neither read nor change a file."""
    numbers = range(first, first + steps)
    return [m for n in numbers for m in exchange(f"c{n}", prose(n, 6000), command=f"./job {n}")]


def replay(session, history):
    return [session.prepare(history[:end]) for end in range(3, len(history) + 1, 2)]


def breaks(requests):
    pairs = enumerate(pairwise(requests), 1)
    return [n for n, (before, after) in pairs if after[: len(before)] != before]


def stubs(request):
    notes = (node.text for m in request if m["role"] == "user" for node in chat.read(m))
    return [line for note in notes for line in note.split("\n") if line.startswith("- ")]


def short(text):
    return spill_id(text)[:19]


@pytest.fixture
def aged(load):
    """The last request of a history, at prices under which all that is cold goes at once."""

    def aged(history, model=None, **config):
        host = load({"id": "repeats", "disabled": True}, prices=FREE_REWRITES, **config)
        return replay(host.session(str(len(host.log.records())), model=model), history)[-1]

    return aged


def test_with_no_summary_to_come_ageing_goes_on_past_the_threshold(load):
    session = load(prices=ANTHROPIC_PRICES, auto=False).session("s", context_window=100_000)
    assert stubs(replay(session, [user(prose(0, 330_000)), *runs(70)])[-1])


def test_old_exchanges_go_in_rare_batches_that_pay(load):
    session, history = load(prices=ANTHROPIC_PRICES).session("s"), work(200)
    requests = replay(session, history)
    assert 2 <= len(breaks(requests)) <= 8
    assert session.projection()["costRatio"] < 0.75
    for end, request in zip(range(3, len(history) + 1, 2), requests, strict=True):
        assert_paired(request)
        assert request[-20:] == history[:end][-20:]


def test_a_session_that_ends_at_any_point_has_lost_little(load):
    session, history = load(prices=ANTHROPIC_PRICES).session("s"), work(200)
    for end in range(3, len(history) + 1, 2):
        session.prepare(history[:end])
        assert end < 30 or session.projection()["costRatio"] < 1.03


def test_words_stay_in_their_roles_and_no_tools_text_enters_the_users(aged):
    request = aged(history := work(60))
    said = [[m["content"] for m in each if m["role"] == "assistant"] for each in (history, request)]
    assert said[0] == said[1]
    assert stubs(request)
    assert not any("order." in m["content"] for m in request if m["role"] == "user")


def test_a_stub_names_the_call_its_lines_its_size_and_its_ids(load):
    failed = exchange("f", "Process exited with code 2\n" + prose(1, 3000), command="make all")
    script = exchange("s", "", command="python - <<EOF\n" + prose(2, 9000) + "\nEOF")
    history = [user(), *read("r", "tax", source(1)), *failed, *script, *runs(90)]
    session = load(prices=FREE_REWRITES).session("s")
    first, second, third, *_ = stubs(replay(session, history)[-1])
    size, written = r"\([\d.]+k? tokens\)", script[0]["tool_calls"][0]["function"]["arguments"]
    result = short(history[2]["content"])
    assert re.fullmatch(rf"- read `src/tax.py`: lines 1-121, result {result} {size}", first)
    assert re.fullmatch(rf"- bash `make all`: exit code 2, result sha256:\w+ {size}", second)
    assert third == f"- bash `python - <<EOF…`: no output, arguments {short(written)}"
    assert read_back(session, result) == history[2]["content"]
    assert read_back(session, short(written)) == written


def test_what_is_superseded_goes_first(aged):
    def run(call_id, seed):
        return exchange(call_id, prose(seed, 9000), command="pytest -q", description=call_id)

    history = [user(), *runs(1, 500), *run("old", 1), *run("new", 2), *runs(8)]
    assert [line.split(":")[0] for line in stubs(aged(history))] == [
        "- bash `pytest -q` description=old"
    ]


def test_a_read_that_a_later_one_covers_goes_before_it_is_used(aged):
    again = exchange("b", "\n".join(source(1)), command="cat src/tax.py")
    request = aged([user(), *read("a", "tax", source(1)), *again, *runs(8)])
    assert len(stubs(request)) == 1 and again[1] in request


def test_only_the_newest_to_do_list_stays(aged):
    lists = [[{"content": prose(n, 9000), "status": "pending"}] for n in range(2)]
    old, new = (
        exchange(f"t{n}", "Todos have been updated", "TodoWrite", todos=lists[n]) for n in (0, 1)
    )
    request = aged([user(), *old, *new, *runs(120)])
    assert old[0] not in request and new[0] in request


def test_an_image_goes_only_for_a_newer_one(aged):
    def shot(number):
        asks, result = exchange(f"s{number}", "", "click", x=number)
        image = {"type": "image_url", "image_url": {"url": f"https://example.com/{number}.png"}}
        return [asks, result | {"content": [{"type": "text", "text": "Clicked."}, image]}]

    request = aged([user(), *shot(1), *shot(2), *runs(60)])
    assert "1.png" not in json.dumps(request) and shot(2)[1] in request
    assert f"image {short('https://example.com/1.png')}" in stubs(request)[0]


def test_reads_stay_until_they_are_used(aged):
    reads = [each for n in range(35) for each in read(f"r{n}", n, source(n))]
    assert not stubs(aged([user(), *reads]))
    assert stubs(aged([user(), *reads[:2], *work(2)[3:], *reads[2:]]))


def test_a_file_that_is_being_edited_stays(aged):
    history = [user(), *read("a", "hot", source("a")), *read("b", "idle", source("b"))]
    for n in range(10):
        edit = {"file_path": "src/hot.py", "old_string": f"a{n}", "new_string": f"b{n}"}
        history += [*exchange(f"e{n}", "Done.", "edit", **edit), *runs(5, 5 * n)]
    request = aged(history)
    assert history[2] in request and history[4] not in request


def test_small_old_calls_go_for_their_framing(aged):
    calls = (exchange(f"c{n}", "ok", command=f"touch {n}") for n in range(120))
    assert stubs(aged([user(), *(m for each in calls for m in each)], "claude-sonnet-5"))


def test_ageing_waits_while_the_agent_keeps_retrieving(load):
    history = [user(), *runs(60)]
    for at in range(len(history), 1, -8):
        history[at:at] = exchange(f"back{at}", "Found 1 match.", "retrieve_spill")
    session = load(prices=FREE_REWRITES).session("s")
    assert not breaks(replay(session, history)[12:])
    assert stubs(replay(session, [*history, *runs(24, 100)])[-1])


def test_cheap_cache_reads_make_cuts_rarer(load):
    def cuts(name, read_price):
        host = load(prices=ANTHROPIC_PRICES | {"cacheRead": read_price})
        return len(breaks(replay(host.session(name), work(160))))

    assert cuts("dear", 0.3) > cuts("cheap", 0.1) > cuts("free", 0) == 0


@pytest.mark.parametrize("config", [{"ageing": False}, {"compaction": False}, {"keepTools": ["*"]}])
def test_switches_that_leave_old_results_alone(aged, config):
    assert aged(work(60), **config) == work(60)


def test_without_our_summaries_ageing_goes_on(load):
    asked = []
    host = load(prices=FREE_REWRITES, auto=False)
    session = host.session("s", context_window=200_000, summarize=asked.append)
    assert stubs(replay(session, work(60))[-1]) and not asked


@pytest.mark.parametrize("cause", ["pause", "model", "system", "tools", None])
def test_a_cache_that_is_gone_anyway_makes_a_free_cut(home, cause):
    now, history = [0.0], [user(), *runs(24)]
    body = {"model": "claude-sonnet-5", "messages": history, "tools": [{"function": {"name": "a"}}]}
    with Host.load(clock=lambda: now[0]) as host:
        session, system = host.session("s"), {"role": "system", "content": "Be brief."}
        for end in range(3, len(history) + 1, 2):
            now[0] += 290
            assert not stubs(
                session.prepare_request(body | {"messages": [system, *history[:end]]})["messages"]
            )
        now[0] += 310 if cause == "pause" else 10
        system = system | {"content": "Be kind."} if cause == "system" else system
        body |= {"model": "claude-opus-5"} if cause == "model" else {}
        body |= {"tools": [{"function": {"name": "b"}}]} if cause == "tools" else {}
        sent = session.prepare_request(body | {"messages": [system, *history, *runs(1, 99)]})
    assert ("archived tool calls" in json.dumps(sent)) == bool(cause)


def test_ageing_spares_a_summary_when_it_frees_enough(load):
    asked = []
    host = load(prices=ANTHROPIC_PRICES | {"cacheRead": 0})
    session = host.session("s", context_window=64_000, summarize=asked.append)
    assert breaks(replay(session, work(60))) and not asked


def signed(history):
    return [m | copy.deepcopy(SIGNED) if m["role"] == "assistant" else m for m in history]


def test_bound_reasoning_waits_for_a_user_turn_and_then_goes(load):
    history = signed(work(80))
    session = load(prices=FREE_REWRITES).session("s", model="claude-opus-5-6")
    assert not breaks(replay(session, history))
    request = session.prepare([*history, {"role": "assistant", "content": "Done."}, user()])
    assert stubs(request) and not any("thinking_blocks" in message for message in request)


@pytest.mark.parametrize(
    "thinking", [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": 9}]
)
def test_free_reasoning_goes_from_the_oldest_end_in_the_middle_of_a_turn(load, thinking):
    history, session = signed(work(60)), load(prices=FREE_REWRITES).session("s")
    for end in range(3, len(history) + 1, 2):
        body = {"model": "claude-opus-5", "thinking": thinking, "messages": history[:end]}
        sent = session.prepare_request(body)["messages"]
    kept = ["thinking_blocks" in m for m in sent if m["role"] == "assistant"]
    assert kept == sorted(kept) and all(kept[-8:])
    if "budget_tokens" in thinking:  # The turn has to open with thinking, so only results go.
        assert all(kept) and "[Archived: " in json.dumps(sent[2])
    else:
        assert not kept[0] and "archived tool calls" in json.dumps(sent)


def test_the_newest_reasoning_of_a_turn_stays_however_old(load):
    history, session = (
        [*signed([user(), *runs(1, 500)]), *runs(60)],
        load(prices=FREE_REWRITES).session("s"),
    )
    for end in range(3, len(history) + 1, 2):
        sent = session.prepare_request({"model": "gpt-5.5", "messages": history[:end]})["messages"]
    assert sent[1] == history[1] and sent[2]["content"].startswith("[Archived: ")


def test_instructions_and_unflagged_failures_stay(aged):
    answer = "User has answered your questions: " + prose(1, 2000)
    failed = exchange("f", "Error: string not found", "edit", old_string=prose(2, 900))
    history = [user(), *exchange("q", answer), *failed, *runs(200)]
    request = aged(history)
    assert stubs(request) and request[:5] == history[:5]


def test_each_reminder_stays_in_a_result(aged):
    same, other = (f"\n<system-reminder>{text}</system-reminder>" for text in ("Be safe.", "Plan."))
    history = [user(), *runs(3, 500), *runs(60)]
    for at, reminder in [(2, same), (4, other), (6, same)]:
        history[at]["content"] += reminder
    request = aged(history)
    with_one = [m for m in request if "<system-reminder>" in (m["content"] or "")]
    assert [(m["role"], m["content"].partition("]")[2]) for m in with_one] == [
        ("tool", other),
        ("tool", same),
    ]


@settings(max_examples=8)
@given(
    seed=st.randoms(use_true_random=False),
    model=st.sampled_from([None, "gpt-5.5", "deepseek-v4-pro"]),
)
def test_a_caller_may_keep_the_prepared_messages_and_another_process_agrees(
    tmp_path_factory, seed, model
):
    patch, home = (
        [{"id": "dsh-token-optimizer", "config": {"prices": FREE_REWRITES}}],
        tmp_path_factory.mktemp("home"),
    )
    history, kept = [user()], [user()]
    with Host.load([patch], home) as host:
        session = host.session("s", model=model)
        for n in range(50):
            said, command = (
                seed.choice([None, "Next.", f"Step {n}."]),
                f"./job {seed.randrange(20)}",
            )
            step = exchange(f"c{n}", prose(n, seed.choice([10, 8000])), say=said, command=command)
            step += seed.choice([[], [], [], [{"role": "assistant", "content": "Next."}, user()]])
            history, kept = history + step, session.prepare(kept + step)
    with Host.load([patch], home) as host:
        assert host.session("s", model=model).prepare(history) == kept
    assert_paired(kept)
