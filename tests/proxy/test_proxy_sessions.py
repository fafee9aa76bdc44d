"""Which session a request joins, who may retrieve from it, and how long it is kept."""

import asyncio
import json
import random
import re
import sqlite3
from statistics import fmean

import mcp
import pytest
from click.testing import CliRunner
from proxy.bench import COMMAND, KEY, body, sessions

from token_optimizer import Host
from token_optimizer.cli import main
from token_optimizer.measure import holdout
from token_optimizer.proxy import hosting
from token_optimizer.proxy.mcp_server import retrieve

SUBSCRIPTION = {"authorization": "Bearer sk-ant-oat01-x", "anthropic-beta": "oauth-2025-04-20"}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def spill_in(seen):
    return re.search(r"sha256:[0-9a-f]+", seen.data.decode())[0]


def requests():
    return [figures["requests"] for _, figures in sessions()]


def ask_to_retrieve(proxy, upstream, spill, asked, **options):
    """The model calls the tool, and then the client's MCP server answers."""
    upstream.script.append(
        lambda handler: handler.model({"do": [{"retrieve": {"spillId": spill}}]})
    )
    proxy.ask(asked | {"stream": True}, **options)
    with hosting.load([]) as host:
        return retrieve(host, "retrieve_spill", {"spillId": spill})


@pytest.mark.parametrize("session", ["same", None])
def test_callers_never_share_a_session(proxy, upstream, home, session):
    callers = [KEY, {"x-api-key": "sk-ant-api-second"}, *map(bearer, ["sk-3", "four", "five"])]
    for steps in (0, 1, 2):
        for headers in callers:
            proxy.ask(body(steps=steps), headers=headers, session=session)
    assert requests() == [3] * 5
    proxy.ask(body(seed="secret"), session=session)
    spill, other = spill_in(upstream.seen[-1]), {"headers": callers[1], "session": session}
    assert "unavailable" in ask_to_retrieve(proxy, upstream, spill, body(steps=3), **other)
    own = ask_to_retrieve(proxy, upstream, spill, body(seed="secret"), session=session)
    assert "test_secret0.py::test_rate[77] PASSED" in own
    said = proxy.stop().encode()
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"sk-ant-api" not in said + stored


@pytest.mark.parametrize("session", ["same", None])
def test_a_refreshed_token_keeps_its_session_and_another_key_does_not(proxy, session):
    for steps, token in enumerate(["old", "old", "new", "new", "newer"], 1):
        proxy.ask(body(steps=steps), headers=bearer(token), session=session)
    assert requests() == [5]
    for steps, key in enumerate(["sk-old", "sk-new"], 1):
        proxy.ask(body(steps=steps, seed="b"), headers=bearer(key), session=session)
    assert requests() == [5, 1, 1]


def test_unnamed_conversations_with_one_opening_go_their_own_ways(proxy):
    for steps in range(4):
        for seed in "ab":
            proxy.ask(body("chat", steps, seed), "chat", session=None)
    assert sorted(requests()) == [3, 4]


def test_a_restart_a_fork_and_a_sub_agent(start, upstream):
    first = start()
    for steps in (1, 2):
        first.ask(body(steps=steps))
    first.stop()
    proxy, spill = start(), spill_in(upstream.seen[0])
    proxy.ask(body(steps=3))
    proxy.ask(body(steps=4), session="forked")
    for before, after in zip(upstream.seen[1:], upstream.seen[2:], strict=False):
        results = [
            json.dumps(each.body["messages"][2]["content"][0]["content"])
            for each in (before, after)
        ]
        assert results[0] == results[1] and "SPILL_ID" in results[0]
    agent = KEY | {"x-claude-code-agent-id": "helper"}
    assert "[77] PASSED" in ask_to_retrieve(proxy, upstream, spill, body(seed="s"), headers=agent)
    (root, _), (fork, _), (child, figures) = sessions()
    assert [(each.header["parent"], each.header["fork"]) for each in (fork, child)] == [
        (root.id, True),
        (root.id, False),
    ]
    assert figures["retrievals"] == 1


def test_side_requests_decide_nothing_and_are_billed(proxy, upstream):
    proxy.ask(body(steps=1))
    title = {"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": "Name it."}]}
    proxy.ask(title)
    summary = body(steps=1)
    summary["messages"].append({"role": "user", "content": "Summarise."})
    proxy.ask(summary, headers=KEY | {"x-claude-code-request-class": "compaction"})
    proxy.stop()
    assert upstream.seen[1].body == title and upstream.seen[2].is_reduced
    ((_, figures),) = sessions()
    assert (figures["requests"], figures["proxy"]["replies"]) == (1, 3)


def test_the_proxy_never_summarises_and_keeps_the_users_settings(start, upstream, tmp_path):
    config = {"thresholdRatio": 0.002, "retainRatio": 0.001, "keepTools": ["bash"]}
    (patch := tmp_path / "patch.yml").write_text(
        json.dumps([{"id": "dsh-token-optimizer", "config": config}])
    )
    start("--patch", patch).ask(body(steps=5))
    assert upstream.seen[0].body["messages"] == body(steps=5)["messages"]


def test_a_subscription_is_changed_only_on_request(start, upstream):
    start().ask(body(), headers=SUBSCRIPTION)
    assert upstream.seen[0].data == json.dumps(body(), indent=1).encode() and sessions() == []
    start("--rewrite-subscription").ask(body(), headers=SUBSCRIPTION)
    assert upstream.seen[1].is_reduced
    assert upstream.seen[1].headers["authorization"] == SUBSCRIPTION["authorization"]


def test_idle_sessions_are_purged_and_archived_anew(start, upstream, home):
    proxy = start()
    proxy.ask(body(), session="old")
    proxy.ask(body(seed="b"), session="recent")
    proxy.stop()
    with Host.load() as host:
        host.session("library")
        with sqlite3.connect(host.log.path) as log:
            log.execute("UPDATE sessions SET updated = updated - 29 * 86400")
            log.execute("UPDATE sessions SET updated = 0 WHERE id NOT LIKE '%recent%'")
        hosting.purge_idle(host)
    assert [record.id.split("-")[-2:][0] for record, _ in sessions()] == ["recent", "library"]
    assert len(list(home.glob("**/artifacts/*"))) == 1
    spill = spill_in(upstream.seen[0])
    assert "[77] PASSED" in ask_to_retrieve(start(), upstream, spill, body(steps=2), session="old")


def test_the_mcp_server_with_a_real_client(proxy, upstream, home):
    proxy.ask(body())
    server = mcp.StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp", f"--home={home}"]
    )

    async def use():
        async with mcp.Client(server) as client:
            ids = (spill_in(upstream.seen[0]), "sha256:" + "0" * 12, "../etc")
            given = ({"spillId": each, "query": "[77]"} for each in ids)
            answers = [await client.call_tool("retrieve_spill", each) for each in given]
            return (await client.list_tools()).tools, answers

    (tool,), answers = asyncio.run(use())
    assert tool.name == "retrieve_spill" and tool.annotations.read_only_hint
    assert [each.is_error for each in answers] == [False, True, True]
    assert "[77] PASSED" in answers[0].content[0].text


def test_a_holdout_is_unchanged_and_compared(start, upstream):
    def stats(*options):
        return CliRunner().invoke(main, ["stats", *options]).output

    proxy = start("--holdout", "0.5")
    proxy.ask(body())
    assert "too few to compare" in stats()
    for number in range(80):
        for steps in (1, 2):
            proxy.ask(body(steps=steps, seed=f"n{number}"), session=f"s{number}")
        agent = KEY | {"x-claude-code-agent-id": "helper"}
        proxy.ask(body(seed=f"h{number}"), headers=agent, session=f"s{number}")
        assert len({each.is_reduced for each in upstream.seen[-3:]}) == 1
    proxy.stop()
    compared = json.loads(stats("--json"))["holdout"]
    assert sum(compared["conversations"].values()) == 81
    assert compared["cost"]["interval"][1] < 0 and compared["calls"]["heldOut"] > 2.7
    assert re.search(r"billed cost .*-\$[\d.]+ to -\$[\d.]+\n.*no clear difference", stats())


def test_the_holdouts_interval_covers_the_truth():
    def covers(seed):
        draw = random.Random(seed).gauss
        both = [("optimized", 12, 8.0, 1), ("held-out", 25, 10.0, 3)]
        drawn = [
            {"id": (group, n), "parent": None, "labels": {"group": group}}
            | {"proxy": {"replies": 1, "billedMoney": draw(mean, spread)}}
            for group, size, mean, spread in both
            for n in range(size)
        ]
        low, high = holdout.compare(drawn)["cost"]["interval"]
        return low <= -2 <= high

    assert 0.93 < fmean(map(covers, range(1000))) < 0.97
