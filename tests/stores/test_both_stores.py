"""Every test here runs on SQLite with files, and on PostgreSQL."""

import asyncio
import json
import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from stores.work import PRICES, Replica, dead, history, ids_in, step
from support import exchange, prose, read_back, user

from token_optimizer import Decision, Host, hookimpl
from token_optimizer.cli import main
from token_optimizer.errors import InvalidId, Unavailable
from token_optimizer.values import Archive, Event, Log, Record
from token_optimizer.values.messages import spill_id

pytestmark = pytest.mark.usefixtures("store")
ROLES = ("user", "assistant")


@pytest.fixture
def host(load):
    return load(prices=PRICES)


@pytest.fixture
def lose_archive(store, home):
    def lose():
        if not store:
            return shutil.rmtree(home / "token-optimizer-spill")
        with psycopg.connect(store) as connection:
            return connection.execute("DELETE FROM token_optimizer_texts")

    return lose


def command(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def sessions(host):
    return sorted(record.id for record in host.log.records())


def test_an_append_needs_the_newest_version(host):
    log, header = host.log, host.session("model")._conversation.log.header
    assert isinstance(log, Log) and log.read("s") == (None, [])
    events = [Event("reply", {"id": f"r{n}\0\ud800"}, 0.1 * n, n) for n in (1, 2, 3)]
    first = Record("s", 1.5, 1.5, 1, header, {})
    third = replace(first, updated=2.5, seq=3, figures={"k": 1})
    assert log.append(None, first, events[:1]) is None
    assert log.append(None, first, events[:1]) == (first, events[:1])
    assert log.append(first, third, events[1:]) is None
    assert log.append(first, third, events[1:]) == log.read("s", first) == (third, events)
    assert log.read("s", third) == (third, []) and log.events("s", after=2) == events[2:]
    assert (log.session_of_reply("r2\0\ud800"), log.session_of_reply("r2")) == ("s", None)
    log.delete([replace(third, created=9.0)])
    assert log.record("s") == third
    log.delete([first])
    assert log.append(third, replace(third, seq=4), [Event("x", {}, 0, 4)]) == (None, [])
    assert (log.events("s"), log.session_of_reply("r2\0\ud800")) == ([], None)


@settings(max_examples=25)
@given(st.text(st.characters() | st.sampled_from("\0\ud800\udfff\r\n")), st.sampled_from([1, 9000]))
def test_any_text_comes_back_exactly(host, text, times):
    agent, text = host.session("it's 100%_ 会话").agent, text * times
    (spill,) = host.context.archive_all(agent, [text, text][:1])
    assert spill == spill_id(text) and host.context.load(agent, spill[:19]).text == text


def test_a_session_reads_its_ancestors_and_nobody_else(host):
    assert isinstance(host.context.manager.get_plugin("archive").store, Archive)
    text = os.urandom(300_000).hex()
    spill = host.context.archive(host.session("root").agent, text)
    host.session("child", parent="root")
    grandchild = host.session("grandchild", parent="child").agent
    assert host.context.load(grandchild, spill).text == text
    own = host.context.archive(grandchild, "its own")
    for name, id in [("stranger", spill), ("root", own), ("child", own[:19])]:
        with pytest.raises(Unavailable):
            host.context.load(host.session(name).agent, id)
    with pytest.raises(InvalidId):
        host.context.load(grandchild, "sha256:%")


def test_four_replicas_send_what_one_process_sends(tmp_path, store, monkeypatch):
    chance, names, turns = random.Random(1), "abc", range(1, 31)
    with ExitStack() as stack:
        homes = [tmp_path / f"home-{n}" if store else tmp_path / "home" for n in range(4)]
        environments = (os.environ | {"TOKEN_OPTIMIZER_HOME": str(each)} for each in homes)
        replicas = [stack.enter_context(Replica(**each)) for each in environments]
        with ThreadPoolExecutor() as pool:  # They meet an empty store together.
            assert list(pool.map(lambda each: each.ask("first", 0), replicas))
        sent = {(name, n): chance.choice(replicas).ask(name, n) for n in turns for name in names}
        for name in names:
            ids = ids_in([sent[name, n] for n in turns])
            assert len(ids) > 20 and [each.ask(name, ids) for each in replicas] == [[]] * 4
    with Host.load() as shared:
        figures = [shared.session(name).projection() for name in names]
    monkeypatch.delenv("TOKEN_OPTIMIZER_STORE", raising=False)
    patch = [{"id": "dsh-token-optimizer", "config": {"prices": PRICES}}]
    with Host.load([patch], tmp_path / "alone") as alone:
        assert sent == {(name, n): step(alone, name, n) for n in turns for name in names}
        assert figures == [alone.session(name).projection() for name in names]
    assert min(each["cuts"] for each in figures) > 1


def test_hosts_that_race_agree(load):
    hosts = [load(prices=PRICES) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for n in range(1, 25):
            sent = list(
                pool.map(lambda host, n=n: host.session("s").prepare(history("s", n)), hosts)
            )
            assert sent == sent[:1] * 4
    assert hosts[0].session("s").projection()["requests"] == 24


@pytest.mark.parametrize("restarts", [True, False])
def test_lost_originals_are_archived_again(load, store, lose_archive, restarts):
    class Redact:
        @hookimpl
        def tools_post_execute(self, result):
            return Decision(content=result.text.replace("s_27", "[hidden]"))

    def start():
        (host := load(prices=PRICES)).context.register(Redact())
        return host

    host = start()
    for n in range(1, 31):
        step(host, "s", n)
        if n == 20:
            host.session("s").compact(history("s", n))
    sent = step(host, "s", 30)
    assert len(ids_in(sent)) > 4 and "compacted-summary" in json.dumps(sent)
    lose_archive()
    assert dead(session := (start() if restarts else host).session("s"), sent)
    if store and not restarts:  # Nothing but a hand in the tables loses a text there.
        assert "Error" not in session.call_tool("retrieve_spill", {"spillId": ids_in(sent)[0]})
    assert session.prepare(history("s", 30)) == sent and dead(session, sent) == []
    assert dead(session, spill_id(history("s", 28)[-1]["content"]))


def test_tenants_are_purged_and_reported_apart(host, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now - 9 * 86_400)
    step(host, "a_/old", 1), step(host, "ab/old", 1)
    monkeypatch.setattr(time, "time", lambda: now)
    sent = {name: step(host, name, 1) for name in ("a_/new", "A_/new", "b/one", "b/two")}
    listed = json.loads(command("stats", "--json", "--prefix", "a_"))
    assert [each["id"] for each in listed["sessions"]] == ["a_/new", "a_/old"]
    assert (
        listed["totals"]["compressedResults"] == 2 and min(d["bytes"] for d in listed["disk"]) > 0
    )
    assert "test[77] PASSED" in command("retrieve", ids_in(sent["b/two"])[0][:19])
    assert host.purge(prefix="a_", older_than=timedelta(days=8)).sessions == ["a_/old"]
    assert host.purge(ids=["b/one", "unknown"]).sessions == ["b/one"]
    assert host.purge(prefix="b/", dry_run=True).bytes > 0 and host.purge(ids=[]).sessions == []
    command("purge", "--prefix", "a_")
    assert sessions(host) == ["A_/new", "ab/old", "b/two"]
    assert [name for name in sent if dead(host.session(name), sent[name])] == ["a_/new", "b/one"]
    for mistake in ({}, {"prefix": ""}, {"ids": "b/two"}, {"older_than": -1}):
        with pytest.raises(ValueError):
            host.purge(**mistake)
    command("purge", "--all")
    assert sessions(host) == host.context.manager.get_plugin("archive").store.holdings([]) == []


def test_forks_share_their_parents_events_and_outlive_it(load, host):
    sent = [step(host, "p", n) for n in range(1, 25)][-1]
    host.session("fork", parent="p", fork=True)
    host.session("further", parent="fork", fork=True)
    assert len(host.log.events("fork")) == len(host.log.events("further")) == 1
    assert [step(host, "p", n) for n in range(25, 40)][-1][: len(sent)] != sent
    for gone, spared in (([], 0), (["p"], 1), (["fork"], 2)):
        assert host.purge(ids=gone).spared == spared
        session = load(prices=PRICES, compaction=False).session("further")
        assert session.prepare(history("p", 24)) == sent and dead(session, sent) == []
    assert host.purge(ids=["further"]).archives == 3


def test_purges_beside_a_running_session(load, host):
    other, done = load(), threading.Event()

    def purge():
        while not done.wait(0.15):
            other.purge(prefix="live")

    with ThreadPoolExecutor() as pool:
        purging = pool.submit(purge)
        for n in range(1, 25):
            step(host, "live", n), step(host, "bystander", n)
        done.set()
        purging.result()
    for name in ("live", "bystander"):
        assert ids_in(sent := step(host, name, 25)) and dead(host.session(name), sent) == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_outlives_its_parents_host(load, host):
    asyncio.run(host.session("warm").aprepare([user()]))
    (started, starts), (closed, closes) = os.pipe(), os.pipe()
    if (worker := os.fork()) == 0:
        try:
            asyncio.run(asyncio.wait_for(host.session("early").aprepare([user()]), 20))
            os.write(starts, b"."), os.read(closed, 1)
            step(host, "late", 1)
        finally:
            os.write(starts, b".")
            os._exit(0)
    os.read(started, 1)
    step(host, "parent", 1)
    host.close()
    os.write(closes, b"."), os.waitpid(worker, 0)
    assert sessions(fresh := load()) == ["early", "late", "parent", "warm"]
    assert fresh.session("early").projection()["requests"] == 1


def test_a_slow_start_holds_up_no_other_session(host):
    started, released = threading.Event(), threading.Event()

    class Slow:
        @hookimpl
        def session_start(self, agent):
            if agent.id == "slow":
                started.set()
                released.wait(20)

    host.context.register(Slow())
    with ThreadPoolExecutor() as pool:
        slow = [pool.submit(host.session, "slow") for _ in range(2)]
        started.wait()
        text = prose(1, 200_000)
        host.session("quick").prepare([user(), *exchange("c", text)])
        assert not any(each.done() for each in slow)
        released.set()
    assert slow[0].result().surface is slow[1].result().surface
    assert read_back(host.session("quick"), spill_id(text)) == text


def test_a_request_that_is_interrupted_leaves_no_dead_id(host):
    class Interrupt:
        @hookimpl
        def agent_step(self):
            host.context.manager.unregister(self)
            raise KeyboardInterrupt

    host.context.register(Interrupt())
    with pytest.raises(KeyboardInterrupt):
        step(host, "s", 1)
    assert ids_in(sent := step(host, "s", 1)) and dead(host.session("s"), sent) == []


def test_figures_can_be_read_while_a_body_waits_for_its_summary(host):
    def summarize(request):
        figures.append(pool.submit(session.projection).result(10))
        return "Notes."

    session, figures = host.session("s", context_window=9000, summarize=summarize), []
    with ThreadPoolExecutor() as pool:
        said = [{"role": role, "content": prose(n, 4000)} for n in range(6) for role in ROLES]
        sent = session.prepare_request({"messages": [*said, user()]})
    assert figures and "Notes." in json.dumps(sent)


def test_a_title_is_told_from_a_step_on_a_host_that_saw_no_step(load, host):
    other = load().session("s")
    host.session("s").prepare_request({"messages": history("s", 1)})
    title = {"messages": [user("Name it.")]}
    assert other.prepare_request(title) == title
