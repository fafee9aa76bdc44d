import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    ANTHROPIC_PRICES,
    exchange,
    numbered,
    prose,
    read,
    read_back,
    source,
    user,
)

from token_optimizer import Host
from token_optimizer.values.messages import spill_id

POINTER = re.compile(r"\[lines (\d+)-(\d+) omitted: the same .*\]")


def test_a_file_read_again_shows_what_differs(load):
    lines = source(1, 200)
    edited = [*lines[:60], "    order.cancel()", *lines[60:]]
    history = [user(), *read("a", "orders", lines), *read("b", "orders", edited)]
    shown = load().session("s").prepare(history)[-1]["content"]
    assert "    61\t    order.cancel()" in shown and "result of read src/orders.py" in shown
    assert len(shown) < len(numbered(edited)) / 8
    assert expand(shown, numbered(edited)) == numbered(edited)


def test_a_test_run_again_shows_what_differs(load):
    def run(call_id, verdict):
        failures = [f"E   AssertionError: {text}" for text in prose(3, 3000).split("\n")]
        passes = [f"tests/test_a.py::test_{n} PASSED" for n in range(300)]
        return exchange(call_id, "\n".join([*passes, *failures, verdict]), command="pytest -v")

    history = [user(), *run("a", "9 failed in 1.1s"), *run("b", "9 failed in 2.2s")]
    request = load().session("s").prepare(history)
    first, last = map(int, POINTER.search(request[4]["content"]).groups())
    assert (
        "2.2s" in request[4]["content"]
        and len(request[4]["content"]) < len(request[2]["content"]) / 2
    )
    assert "\n".join(history[4]["content"].split("\n")[first - 1 : last]) in request[2]["content"]


def test_numbers_that_are_data_are_not_taken_for_line_numbers(load):
    def table(call_id, scale):
        rows = [f"{n * scale}\t{line}" for n, line in enumerate(source(1))]
        return exchange(call_id, "\n".join(rows), "read", file_path="counts.md")

    history = [user(), *table("a", 3), *table("b", 7)]
    assert load().session("s").prepare(history) == history


@pytest.mark.parametrize("feeds_back", [False, True])
def test_a_pointer_gets_its_text_back_when_the_caller_removes_the_copy(load, feeds_back):
    session = load().session("s")
    history = [user(), *read("a", "orders", source(1)), *read("b", "orders", source(1))]
    request = session.prepare(history)
    assert POINTER.search(request[-1]["content"])
    trimmed = [user(), *(request if feeds_back else history)[3:]]
    assert (
        session.prepare(trimmed) == [user(), *history[3:]] == load().session("s").prepare(trimmed)
    )


def test_a_pointer_says_which_of_several_reads_it_means(load):
    lines = source(1)
    edited = [*lines[:60], "    order.cancel()", *lines[61:]]
    history = [
        user(),
        *read("a", "x", lines),
        *read("b", "x", edited),
        *exchange("e", "ok"),
        *read("c", "x", lines),
    ]
    request = load().session("s").prepare(history)
    assert "the previous result of read src/x.py" in request[4]["content"]
    assert "an earlier result of read src/x.py, 2 such back" in request[-1]["content"]


def test_of_many_pointers_to_a_removed_copy_only_the_first_grows(load):
    reads = [read(f"r{n}", "x", source(1)) for n in range(5)]
    together = {"role": "assistant", "tool_calls": [asks["tool_calls"][0] for asks, _ in reads[1:]]}
    history = [
        user(),
        *reads[0],
        *exchange("e", "ok"),
        together,
        *(result for _, result in reads[1:]),
    ]
    request = load().session("s").compact(history)
    assert [bool(POINTER.search(each["content"])) for each in request[2:]] == [
        False,
        True,
        True,
        True,
    ]


def test_clipping_a_copy_leaves_no_pointer_to_it(load):
    lines = source(1, 900)
    (asks, first), (also, second) = (
        read("a", "one", lines),
        read("b", "two", lines[:450] + source(2, 450)),
    )
    asks["tool_calls"] += also["tool_calls"]
    assert POINTER.search(
        load().session("roomy").prepare([user(), asks, first, second])[-1]["content"]
    )
    session = load().session("tight", context_window=8000)
    assert not POINTER.search(session.prepare([user(), asks, first, second])[-1]["content"])
    assert session.projection()["contextTokens"] < 8000


def test_parallel_calls_that_share_an_id_are_answered_in_order(load):
    log = "worker handled a request\n" * 300
    (asks, first), (also, second) = exchange("", log, "read", path="a.md"), exchange("", log + "!")
    asks["tool_calls"] += also["tool_calls"]
    request = (
        load({"id": "repeats", "disabled": True})
        .session("s")
        .prepare([user(), asks, first, second])
    )
    assert request[2] == first and request[3] != second


def expand(shown, original):
    lines = original.split("\n")
    body = shown.rpartition("\n\n[SPILL_ID")[0]
    return POINTER.sub(lambda gap: "\n".join(lines[int(gap[1]) - 1 : int(gap[2])]), body)


def wander(seed, steps):
    """An agent that reads, rereads, edits and rewrites a few files."""
    chance, history = random.Random(seed), [user()]
    files = {name: source(name, 60) for name in range(6)}
    for step in range(steps):
        lines, move = files[name := chance.randrange(6)], chance.random()
        if move < 0.6:
            history += read(f"c{step}", name, lines)
        elif move < 0.85:
            at, new = chance.randrange(50), source(f"new{step}", 4)
            change = {"old_string": "\n".join(lines[at : at + 3]), "new_string": "\n".join(new)}
            history += exchange(f"c{step}", "", "edit", "Editing.", **change)
            lines[at : at + 3] = new
        else:
            files[name] = source(f"whole{step}", 60)
            history += exchange(
                f"c{step}", "Written.", "write", "Writing.", content="\n".join(files[name])
            )
    return history


@settings(max_examples=10)
@given(
    seed=st.integers(0, 999),
    window=st.sampled_from([None, 12_000]),
    summary=st.booleans(),
    feeds_back=st.booleans(),
)
def test_no_pointer_dangles_and_all_that_is_removed_comes_back(
    tmp_path_factory, seed, window, summary, feeds_back
):
    patch = [
        {"id": "dsh-token-optimizer", "config": {"prices": ANTHROPIC_PRICES | {"cacheRead": 0.4}}}
    ]
    host, history = Host.load([patch], tmp_path_factory.mktemp("home")), wander(seed, 60)
    options = {
        "context_window": window,
        "summarize": (lambda messages: "Notes.") if summary else None,
    }
    session, request = host.session("s", **options), history[:1]
    originals = {each["tool_call_id"]: each["content"] for each in history[2::2]}
    for end in range(3, len(history) + 1, 2):
        request = session.prepare(request + history[end - 2 : end] if feeds_back else history[:end])
        if end % 5 == 0:
            assert session.prepare(request) == request == session.prepare(history[:end])
        for at, message in enumerate(request):
            for gap in POINTER.finditer(message["content"] if message["role"] == "tool" else ""):
                earlier = json.dumps(request[:at])
                hidden = originals[message["tool_call_id"]].split("\n")[
                    int(gap[1]) - 1 : int(gap[2])
                ]
                assert all(line.partition("\t")[2] in earlier for line in hidden)
    host.close()
    assert Host.load([patch], host.home).session("s", **options).prepare(history) == request
    assert session.projection()["cuts"] + session.projection()["compactionCount"] > 0
    shown = json.dumps(request)
    for text in [
        *originals.values(),
        *(m["tool_calls"][0]["function"]["arguments"] for m in history[1::2]),
    ]:
        if json.dumps(text) not in shown and not window:
            assert spill_id(text)[:19] in shown
            assert read_back(session, spill_id(text)[:19]) == text
