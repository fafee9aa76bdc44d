"""Whatever breaks, the agent carries on, nothing published is lost, and the user is told once."""

import json
import logging
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, exchange, prose, read_back, user

from token_optimizer import Decision, ToolResult, hookimpl
from token_optimizer.plugins import result_policy
from token_optimizer.stores import sqlite
from token_optimizer.values.messages import spill_id
from token_optimizer.values.plans import Edit, Plan

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


def history_of(steps):
    return [user(), *(m for n in range(steps) for m in exchange(f"c{n}", prose(n, 15_000)))]


def assert_carries_on(session, steps=3):
    for count in range(1, steps + 1):
        assert session.prepare(history_of(count)) == history_of(count)
        session.record_usage({"prompt_tokens": 10, "completion_tokens": 1})
    assert session.handles("retrieve_spill") and session.projection()["compressedResults"] == 0


def in_processes(scenario, home):
    script = Path(__file__).with_name("fault_scenarios.py")
    done = subprocess.run(
        [sys.executable, script, scenario, home],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_an_archive_that_cannot_be_written(load, tmp_path, caplog):
    (tmp_path / "file").touch()
    host = load(profile="classic", archiveRoot=str(tmp_path / "file" / "spill"))
    assert_carries_on(host.session("s", context_window=5000))
    assert len(caplog.messages) == 1


@posix
@pytest.mark.parametrize("scenario", ["full_disk", "read_only_home"])
def test_a_home_that_takes_nothing(scenario, home):
    outcome, warnings = in_processes(scenario, home)
    assert outcome == {"whole": True, "extends": True}
    assert 1 <= len(warnings.splitlines()) <= 2  # Once for the log, and once for the archive.


@pytest.mark.parametrize("damage", ["garbage", "newer format"])
def test_a_log_that_cannot_be_read_is_left_as_it_is(load, caplog, damage):
    with load(profile="classic") as host:
        host.session("old").prepare(history_of(1))
    if damage == "garbage":
        host.log.path.write_bytes(b"not a database" * 500)
    else:
        with sqlite3.connect(host.log.path) as database:
            database.execute("PRAGMA user_version = 99")
        database.close()
    before = host.log.path.read_bytes()
    assert_carries_on(load(profile="classic").session("s"))
    assert read_back(load().session("old"), spill_id(prose(0, 15_000)))
    assert [str(host.log.path) in message for message in caplog.messages] == [True, True]
    assert host.log.path.read_bytes() == before


def test_what_went_out_whole_under_a_locked_log_stays_whole(load, caplog, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    monkeypatch.setattr(sqlite, "REST_SECONDS", 0)
    host = load(profile="classic")
    session = host.session("s")
    first = session.prepare(history_of(1))
    other = sqlite3.connect(host.log.path, isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert session.prepare(history_of(2)) == first + history_of(2)[3:]
    locked = session.prepare(history_of(3))
    other.close()
    after = session.prepare(history_of(4))
    assert after[:7] == locked and len(after[8]["content"]) < 1400
    assert load().session("s").prepare(history_of(4)) == after
    assert ["locked" in message for message in caplog.messages] == [True]


def test_an_original_that_nobody_holds_is_a_final_answer(load, home, caplog):
    session = load(profile="classic").session("s")
    kept = session.prepare(session.prepare(history_of(1)))
    session = load(profile="classic").session("s")
    assert session.prepare(kept) == kept
    shutil.rmtree(home / "token-optimizer-spill")
    assert session.call_tool("retrieve_spill", {"spillId": "0" * 12}) and not caplog.messages
    reply = session.call_tool("retrieve_spill", {"spillId": spill_id(prose(0, 15_000))})
    assert "will not help" in reply and "run the original tool again" in reply
    assert session.prepare(kept) == kept and len(caplog.messages) == 1


@pytest.mark.parametrize(
    "hook",
    [
        *("tools_post_execute", "result_reduce", "archive_save", "session_start", "session_event"),
        *("agent_step", "agent_pressure", "agent_limits"),
    ],
)
def test_a_plugin_that_raises(load, caplog, hook):
    def broken(self):
        raise RuntimeError("PRIVATE")

    host = load(profile="classic")
    host.context.register(type("Broken", (), {hook: hookimpl(broken)})())
    session = host.session("s")
    requests = [session.prepare(history_of(count)) for count in (1, 2, 3)]
    decides = hook in ("result_reduce", "archive_save")
    assert (requests[-1] == history_of(3)) == decides
    assert [(record.levelno, "PRIVATE" in record.message) for record in caplog.records] == [
        (logging.WARNING, False)
    ]


def test_a_plan_that_would_orphan_a_result_is_refused(load, caplog):
    class Careless:
        @hookimpl
        def agent_pressure(self, step):
            return Plan("careless", (Edit((step.surface[1].key,), "gone", "x", note=True),))

    host = load(keepTools=["*"])
    host.context.register(Careless())
    assert host.session("s").prepare(history_of(2)) == history_of(2)
    assert "part a call from its result" in caplog.text


def test_a_result_above_the_limit_is_left_alone(load, caplog, monkeypatch):
    monkeypatch.setattr(result_policy, "MAX_RESULT_CHARS", 20_000)
    assert load().session("s").post_execute(ToolResult("a\n" * 10_001)) == "a\n" * 10_001
    assert "too large" in caplog.text


@posix
def test_two_hundred_kills_lose_nothing(home):
    outcome, warnings = in_processes("kills", home)
    assert outcome["kills"] >= 200 and (outcome["lost"], warnings) == ([], "")
    assert min(outcome["published"], outcome["cuts"], outcome["summaries"]) > 0


@posix
def test_eight_processes_and_thirty_two_threads_share_a_home(home):
    outcome, warnings = in_processes("crowd", home)
    assert (outcome, warnings) == ({"workers": 32, "agreed": True, "decided_once": True}, "")


def test_memory_follows_the_active_sessions_up_to_its_limit(load, monkeypatch):
    monkeypatch.setattr("token_optimizer.sessions.memory.FIRST_BYTES", 1_000_000)
    host, opened = load(memoryMb=3), []
    host.context.register(
        type("Count", (), {"session_start": hookimpl(lambda _: opened.append(1))})()
    )

    def reloads(names):
        opened.clear()
        for name in names:
            host.session(str(name)).prepare([user()])
        return len(opened)

    assert reloads(range(100, 200)) == 100 and len(host._live) <= 21
    assert [reloads(range(40)) for _ in range(3)][-1] == 0
    assert 15 <= [reloads(range(80)) for _ in range(4)][-1] <= 25 and len(host._live) <= 61


def test_another_plugins_redaction_holds_while_the_log_is_out_of_use(load, home):
    class Redact:
        @hookimpl
        def tools_post_execute(self, result):
            return Decision(content="[redacted]")

    (home / "token-optimizer").mkdir(parents=True)
    (home / "token-optimizer" / "sessions.sqlite3").write_bytes(b"not a database" * 500)
    host = load()
    host.context.register(Redact())
    session = host.session("s")
    for steps in (1, 2):
        assert {each["content"] for each in session.prepare(history_of(steps))[2::2]} == {
            "[redacted]"
        }
    assert session.post_execute(ToolResult("secret")) == "[redacted]"


def test_a_broken_plugin_takes_neither_the_engine_nor_the_tools_with_it(load):
    class Broken:
        @hookimpl
        def agent_pressure(self, step):
            step.agent.log.record("mine", value={1, 2})
            raise RuntimeError

        @hookimpl
        def session_tools(self):
            raise RuntimeError

    host = load(keepTools=["*"])
    host.context.register(Broken())
    session = host.session("s", context_window=8000)
    session.prepare(history_of(5))
    assert session.handles("retrieve_spill") and session.projection()["contextTokens"] < 8000
