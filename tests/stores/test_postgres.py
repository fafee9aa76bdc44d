"""What is particular to a database: round trips, outages, its password, and moving in."""

import gzip
import json
import logging
import time
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from proxy.bench import Proxy, Upstream, body
from stores.server import PASSWORD
from stores.work import PRICES, dead, history, ids_in, step

from token_optimizer import Host
from token_optimizer.cli import main
from token_optimizer.proxy import hosting
from token_optimizer.proxy.mcp_server import retrieve
from token_optimizer.stores.postgres import connections


def until(happens):
    deadline = time.monotonic() + 30
    while not happens():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_back(host):
    return lambda: host.session(f"probe {time.time()}").prepare(history("p", 1)) != history("p", 1)


def test_a_request_takes_one_round_trip_alone_and_two_among_replicas(load, wire):
    hosts = [load(prices=PRICES) for _ in range(2)]

    def trips(host, name, steps):
        session, before = host.session(name), wire.statements
        session.prepare(history(name, steps))
        return wire.statements - before

    for n in range(1, 40):  # A connection prepares each statement at its first use.
        trips(hosts[n % 2], "warm", n)
    alone = [trips(hosts[0], "alone", n) for n in range(1, 40)]
    shared = [trips(hosts[n % 2], "shared", n) for n in range(1, 40)]
    assert hosts[0].session("shared").projection()["cuts"] > 1
    assert (set(alone), set(shared[1:]) - {1}) == ({1}, {2})


def test_a_frozen_database_costs_one_wait_and_no_known_cut(load, wire, caplog):
    host = load(prices=PRICES)
    known = [step(host, "s", n) for n in range(1, 25)][-1]
    wire.flowing.clear()
    during = [step(host, "s", n) for n in (25, 26, 27, 28)]
    assert during[-1] == known + history("s", 28)[len(history("s", 24)) :] != history("s", 28)
    assert "not working now" in host.session("s").call_tool(
        "retrieve_spill", {"spillId": ids_in(known)[0]}
    )
    assert step(load(), "cold", 1) == history("cold", 1)
    ours = [each.message for each in caplog.records if each.name == "token_optimizer"]
    assert ours and all("does not answer" in each for each in ours)
    wire.flowing.set()
    until(is_back(host))
    # The statement that was held up arrives now, and must not reduce what went out whole.
    assert host.session("s").prepare(history("s", 28), None)[-7] == during[-1][-7]
    assert dead(host.session("s"), step(host, "s", 31)) == []
    assert load(prices=PRICES).session("s").prepare(history("s", 31)) == step(host, "s", 31)


def test_a_crash_loses_no_id_and_the_host_recovers(load, server, database):
    host = load(prices=PRICES)
    sent = [step(host, "s", n) for n in range(1, 23)]
    server.stop()
    server.start()
    assert "SPILL_ID" in step(host, "after a restart", 1)[-1]["content"]
    server.stop()
    assert step(host, "s", 23)[: len(sent[-1])] == sent[-1]
    server.start()
    until(is_back(host))
    assert dead(load().session("s"), [*sent, step(host, "s", 25)]) == []


def test_a_locked_session_holds_up_no_other(load, database):
    host = load()
    step(host, "locked", 1), step(host, "free", 1)
    with psycopg.connect(database) as other:
        other.execute("SELECT FROM token_optimizer_sessions WHERE id = 'locked' FOR UPDATE")
        assert "SPILL_ID" in step(host, "free", 4)[-1]["content"]
        assert step(host, "locked", 4)[-1] == history("locked", 4)[-1]


def test_newer_tables_are_left_alone(load, database, caplog):
    step(load(), "s", 1)
    with psycopg.connect(database) as other:
        other.execute("INSERT INTO token_optimizer_format VALUES (2)")
    assert step(load(), "t", 1) == history("t", 1) and "upgrade to read" in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://agent:{password}@127.0.0.1:{port}/{name}",
        "postgresql://agent:{password}x@127.0.0.1:{port}/{name}",
        "postgres://127.0.0.1:{port}/missing?user=agent&password={password}",
        "postgresql://agent:%zz{password}@127.0.0.1:{port}/{name}",
        "postgresql://agent:a@{password}@127.0.0.1:{port}/{name}",
        "postgresql://agent:a/{password}@127.0.0.1:{port}/{name}",
        "mysql://agent:{password}@127.0.0.1:{port}/{name}",
    ],
)
def test_the_password_is_in_no_output(server, url, tmp_path, home, caplog, monkeypatch):
    monkeypatch.setattr(connections, "PROBE_SECONDS", 60)
    caplog.set_level(logging.DEBUG)
    url = url.format(password=PASSWORD, port=server.port, name=server.new_database())
    row = {"id": "dsh-token-optimizer", "config": {"store": url}}
    (patch := tmp_path / "patch.yml").write_text(json.dumps([row]))
    commands = [["config"], ["config", "--json"], ["stats"], ["migrate"], ["compress"]]
    for words in commands:
        for given, environment in ([[], {"TOKEN_OPTIMIZER_STORE": url}], [["--patch", patch], {}]):
            result = CliRunner(env=environment).invoke(main, [*words, *given], "line\n" * 9000)
            assert isinstance(result.exception, SystemExit | None), result.exception
            assert result.output and PASSWORD not in result.output + caplog.text
    assert not home.exists()


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.parent.glob("core/stored/*.gz")))
def test_migrate_copies_a_home_of_any_release(load, server, home, stored, tmp_path):
    saved = json.loads(gzip.decompress(stored.read_bytes()))
    for name, content in saved["files"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content.encode("latin-1"))
    local = load(prices=PRICES)
    sent = [step(local, "parent", n) for n in range(1, 25)][-1]
    local.session("fork", parent="parent", fork=True)
    local.purge(ids=["parent"])
    url = server.url(server.new_database())

    def migrate():
        result = CliRunner(env={"TOKEN_OPTIMIZER_STORE": url}).invoke(main, ["migrate", "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    assert migrate()["sessions"] == 2
    local.session("fork").prepare(history("parent", 24))
    assert [migrate()[key] for key in ("sessions", "alreadyThere")] == [1, 2]
    config = {"store": url, "compaction": False}
    with Host.load([[{"id": "dsh-token-optimizer", "config": config}]], tmp_path / "new") as moved:
        kept, fork = (
            moved.session("kept", format=saved.get("format", "chat")),
            moved.session("fork"),
        )
        assert kept.projection()["requests"] == saved["requests"]
        assert dead(kept, saved["request"]) == dead(fork, sent) == []
        assert kept.prepare(saved["history"]) == saved["request"]
        assert fork.prepare(history("parent", 24)) == sent


def test_two_proxies_and_the_mcp_server_share_a_session(database, home):
    with Upstream() as upstream:
        proxies = [Proxy("--upstream", upstream.url) for _ in range(2)]
        for steps in (1, 2, 3, 4):
            proxies[steps % 2].ask(body(steps=steps))
        assert all("2 calls billed" in each.stop() for each in proxies)
    with hosting.load([]) as host:
        for id in (ids := ids_in(upstream.seen[-1].body)):
            assert "[77] PASSED" in retrieve(host, "retrieve_spill", {"spillId": id})
        (record,) = host.log.records()
        assert host.projection_of(record)["requests"] == len(ids) == 4 and not home.exists()
