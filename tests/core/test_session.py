import asyncio
import copy
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_paired, exchange, prose, read_back, user

from token_optimizer import Host, ToolResult, hookimpl
from token_optimizer.sessions.conversation import Conversation
from token_optimizer.sessions.history import History
from token_optimizer.values.messages import spill_id

BIG = prose(1, 20_000)
CLASSIC = [[{"id": "dsh-token-optimizer", "config": {"profile": "classic"}}]]


def test_prepare_changes_only_what_it_owns(load):
    marker = {"type": "text", "text": BIG, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = [user(), *exchange("a", [marker]), *exchange("b", [marker, image])]
    history[1] |= {"reasoning_content": "", "refusal": None}
    history[2] |= {"name": "bash", "vendor": {"x": 1}}
    before = copy.deepcopy(history)
    request = load(profile="classic").session("s").prepare(history)
    assert history == before
    text = request[2]["content"][0]["text"]
    assert len(text) == 1325
    assert request == [*before[:2], before[2] | {"content": [marker | {"text": text}]}, *before[3:]]


@given(
    sizes=st.lists(st.sampled_from([10, 1500, 7000, 15_000]), min_size=1, max_size=8),
    restarts=st.sets(st.integers(0, 8)),
    feeds_back=st.booleans(),
    one_call_id=st.booleans(),
)
def test_each_request_extends_the_last(tmp_path_factory, sizes, restarts, feeds_back, one_call_id):
    home = tmp_path_factory.mktemp("home")
    host, history, last = Host.load(CLASSIC, home), [user()], []
    for number, size in enumerate(sizes):
        if number in restarts:
            host.close()
            host = Host.load([], home)  # The session keeps the profile that it started with.
        text = "\ud83d" + "\ude00" + prose(size, size)
        history += exchange("c" if one_call_id else f"c{number}", text)
        request = host.session("s").prepare(history)
        assert request[: len(last)] == last
        assert host.session("s").prepare(request) == request == host.session("s").prepare(history)
        last, history = request, list(request) if feeds_back else history
    host.close()


def test_settings_and_tools_are_frozen_but_keep_tools_is_live(load):
    history = [user(), *exchange("a", BIG)]
    first = load(profile="classic", previewChars=100).session("s")
    sent, tools = first.prepare(history), first.tools
    first.tools[0]["function"]["parameters"].clear()
    later = load(profile="balanced", keepTools=["ba*"]).session("s")
    history += [*exchange("b", BIG + "b"), *exchange("c", BIG + "c", tool="read")]
    request = later.prepare(history)
    assert (request[:3], later.tools, first.tools) == (sent, tools, tools)
    assert request[4]["content"] == BIG + "b"
    assert len(request[6]["content"]) == len(sent[2]["content"])


def test_a_result_that_went_out_whole_stays_whole(load):
    history = [user(), *exchange("a", BIG)]
    assert load(profile="classic", keepTools=["bash"]).session("s").prepare(history) == history
    assert load(profile="classic").session("s").prepare(history) == history


def test_a_rewound_or_edited_history_is_followed(load):
    session = load(profile="classic").session("s")
    history = [user("one"), *exchange("a", BIG), *exchange("b", BIG + "b")]
    request = copy.deepcopy(session.prepare(history))
    assert session.prepare(history[:3]) == request[:3]
    history[0]["content"] = "two"
    assert session.prepare(history) == [user("two"), *request[1:]]
    history[2]["content"] = "edited in place"
    assert session.prepare(history) == [*history[:4], request[4]]
    assert session.prepare([]) == []


def test_a_step_reads_only_what_is_new(load, monkeypatch):
    session = load().session("s")
    history = [user(), *(each for n in range(50) for each in exchange(f"c{n}", "ok"))]
    session.prepare([*history, user("A reminder that the caller does not keep.")])
    read, seen = History._read, []
    monkeypatch.setattr(History, "_read", lambda *args: seen.append(args[2]) or read(*args))
    monkeypatch.setattr(Conversation, "_restart", lambda self: seen.append("replayed"))
    longer = json.loads(json.dumps(history)) + exchange("new", "ok")
    assert session.prepare(longer) == longer
    assert set(seen) == {101, 102}


@pytest.mark.parametrize("call_id", ["a", ""])
def test_prepare_agrees_with_post_execute(load, call_id):
    session = load(profile="classic").session("s")
    shown = session.post_execute(ToolResult(BIG, "bash", call_id=call_id))
    assert session.prepare([user(), *exchange("a", shown)])[2]["content"] == shown
    assert session.projection()["compressedResults"] == 1
    assert session.projection()["netTokens"] > 2000


def test_a_fork_extends_its_parents_request(load):
    parent = load(profile="classic").session("parent", context_window=3000)
    history = [user(), *(each for n in range(9) for each in exchange(f"c{n}", prose(n, 13_000)))]
    sent = parent.prepare(history)
    assert parent.projection()["cuts"]
    fork = load().session("fork", parent="parent", fork=True, context_window=3000)
    assert fork.prepare([*history, user("Now you.")]) == [*sent, user("Now you.")]
    assert (fork.tools, fork.projection()["cuts"]) == (parent.tools, 0)
    assert read_back(fork, spill_id(prose(0, 13_000))) == prose(0, 13_000)


def test_two_hosts_take_turns_on_one_session(load):
    sessions = [load(profile="classic").session("s", context_window=4000) for _ in range(2)]
    history = [user()]
    for number in range(30):
        history += exchange(f"c{number}", prose(number, 13_000))
        request = sessions[number % 2].prepare(history)
        assert_paired(request)
        assert sessions[1 - number % 2].prepare(history) == request
    assert sessions[0].projection() == sessions[1].projection()
    assert sessions[0].projection()["cuts"] > 1


def test_of_two_hosts_that_decide_at_once_the_first_to_store_wins(load):
    history = [user(), *exchange("a", BIG)]
    slow = load(profile="classic")
    quick = load(keepTools=["bash"])

    class Overtake:
        @hookimpl
        def tools_post_execute(self):
            quick.session("s").prepare(history)

    slow.context.register(Overtake())
    assert slow.session("s").prepare(history) == history


def test_async_callers_keep_their_loop(load):
    history = [user(), *(each for n in range(9) for each in exchange(f"c{n}", prose(n, 1100)))]

    async def main():
        together = asyncio.Barrier(12)

        async def summarize(messages):
            assert threading.current_thread() is threading.main_thread()
            await together.wait()
            assert sessions[0].projection() and sessions[0].call_tool("retrieve_spill", {})
            return await asyncio.to_thread(str, "Notes.")

        host = load()
        sessions = [
            host.session(str(n), context_window=3000, summarize=summarize) for n in range(12)
        ]
        return await asyncio.wait_for(asyncio.gather(*(s.aprepare(history) for s in sessions)), 60)

    assert all("Notes." in request[0]["content"] for request in asyncio.run(main()))


def test_a_cancelled_summary_changes_nothing_and_frees_the_session(load):
    history = [user(), *(each for n in range(9) for each in exchange(f"c{n}", prose(n, 1100)))]
    host = load()

    async def main():
        async def summarize(messages):
            task.cancel()
            await asyncio.Event().wait()

        task = asyncio.create_task(host.session("s", summarize=summarize).acompact(history))
        with pytest.raises(asyncio.CancelledError):
            await task
        return await host.session("s").aprepare(history)

    assert asyncio.run(main()) == history


@pytest.mark.parametrize(
    ("message", "words"),
    [("hi", "message 1 .* not str"), ({}, "message 1 lacks 'role'"), ({"role": "x"}, "role")],
)
def test_a_malformed_message_is_named_and_does_no_harm(load, message, words):
    session = load().session("s")
    with pytest.raises(ValueError, match=words):
        session.prepare([user(), message])
    assert session.prepare([user()]) == [user()]


@pytest.mark.parametrize(
    "arguments",
    [
        {"id": ""},
        {"id": 7},
        {"fork": True},
        {"parent": "s"},
        {"context_window": 0},
        {"format": "x"},
    ],
)
def test_bad_session_arguments(load, arguments):
    with pytest.raises(ValueError):
        load().session(**{"id": "s", **arguments})


def test_reasoning_that_the_caller_drops_no_longer_counts(load):
    session, history = load().session("s"), [user(), *exchange("a", "ok")]
    history[1]["reasoning_content"] = BIG
    session.prepare(history)
    del history[1]["reasoning_content"]
    session.prepare(history)
    assert session.surface.tokens() < 100
