"""Audit records, and what must hold under every profile."""

import copy
import itertools
import json
import logging
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from selector.building import (
    REPLY,
    document,
    shown,
    small_history,
    step,
    steps,
    words,
    work,
)
from support import assert_paired, call, exchange, read_back, user

from token_optimizer import hookimpl
from token_optimizer.plugins.audit import LOGGER, PREFIX
from token_optimizer.settings.keys import PROFILES
from token_optimizer.settings.selector import PROFILES as SELECTOR_PROFILES
from token_optimizer.values.messages import spill_id

TIGHT = {
    **small_history(trigger=1500, reclaim=300),
    **{f"{stage}TriggerTokens": 900 for stage in ("native", "fresh", "aggregate")},
    **{f"{stage}TargetTokens": 500 for stage in ("native", "fresh", "aggregate")},
    "custom": document(
        fresh={"trigger": 900, "target": 500},
        history={
            "trigger": 3000,
            "minReclaim": 300,
            "keepRecentToolCalls": 1,
            "keepRecentTokens": 0,
        },
        tailTrim={"enabled": True, "trigger": 1000},
    ),
}
LOG = "".join(f"test_{n} ... ok\n" for n in range(4000))


def test_a_record_is_one_info_line_with_the_prefix(start, audit, caplog):
    start("balanced").prepare(work(1, 9000))
    assert {(record.name, record.levelname) for record in caplog.records} == {(LOGGER.name, "INFO")}
    assert all(line.startswith("context-compression audit {") for line in caplog.messages)
    assert len(audit(schemaVersion=1, sessionId="s")) == len(caplog.text.splitlines())
    assert [record["kind"] for record in audit()][:3] == [
        "policy-frozen",
        "policy-resolved",
        "rewrite",
    ]


def test_the_policy_is_frozen_once_and_resolved_when_it_changes(host_for, audit, word_tokenizer):
    host = host_for("savings", autoCompactThresholdPercent=60)
    for count, window in enumerate((1_000_000, 1_000_000, 500_000), 1):
        host.session("s", provider="p", model="m", context_window=window).prepare(work(count, 10))
    first, second = audit("policy-resolved")
    assert (first["contextWindowTokens"], first["route"]) == (
        10**6,
        {"provider": "p", "model": "m"},
    )
    assert first["tokenizer"]["repository"] == word_tokenizer
    assert first["policy"]["nativeTriggerTokens"] == 2**53 - 1
    assert [r["policy"]["historyTriggerTokens"] for r in (first, second)] == [300_000, 150_000]
    host_for("off").session("s")
    (frozen,) = audit("policy-frozen")
    assert frozen["autoCompactThresholdSource"] == "generation-config"
    assert frozen["settings"]["autoCompact"] == {"thresholdPercent": 60}
    assert frozen["deploymentConfig"]["profile"] == "savings"


def test_a_rewrite_names_the_events_that_prove_it(host_for, audit):
    host = host_for("balanced", **small_history())
    request = host.session("s").prepare(work(5, 1000))
    events = {event.seq: event for event in host.log.events("s")}
    records = audit("rewrite", component="history", historyMode="routine", stage="pressure")
    assert [events[r["sourceSeqs"][0]].kind for r in records] == ["tool/result"] * 3
    for record, text in zip(records, shown(request).values(), strict=False):
        assert events[record["manifestSeq"]].kind == record["manifestEventType"]
        assert (record["tokensBefore"], record["tokensAfter"]) == (1000, len(text.split()))
        assert record["tokensRemoved"] == 1000 - len(text.split())


@pytest.mark.parametrize(("profile", "reducer"), [("lean", "noise"), ("classic", "preview")])
def test_lean_and_classic_are_audited_too(load, audit, profile, reducer):
    session = load(profile=profile).session("s", context_window=9000, summarize=lambda m: "Notes.")
    history = [user(), *exchange("a", LOG, command="make test"), *exchange("b", "ok")]
    session.prepare(history)
    session.compact([*history, REPLY, user(words("u", 3000)), REPLY, user()])
    assert audit("policy-resolved")[0]["tokenizer"]["revision"] == "unavailable"
    assert audit("rewrite", profile=profile, reducer=reducer, measurementKind="tokenizer-estimate")
    assert audit("component-evaluation", reason="at-or-below-trigger", cause="small")


def test_each_summary_has_a_record(start, audit):
    start("off", window=10_000, session={"summarize": lambda m: "Notes."}).prepare(work(9, 1000))
    (record,) = audit("native-auto-compact", reducer="llm-summary", model="m", tokensAfter=None)
    assert record["tokensBefore"] > 6000
    assert not audit("rewrite")


def test_a_broken_log_sink_is_ignored(host_for, audit, monkeypatch):
    host, sink = host_for("balanced"), logging.Handler()  # The base class raises when it emits.
    monkeypatch.setattr(LOGGER, "handlers", [sink])
    assert host.session("s").prepare(work(1, 9000)) != work(1, 9000)
    assert not host.log.events("s", kind="failure")


def test_it_costs_nothing_and_configures_nothing_until_it_is_enabled():
    program = """
import logging, sys
from token_optimizer import Host
Host.load().session("s").prepare([{"role": "user", "content": "Hello"}])
assert "structlog" not in sys.modules and not logging.getLogger().handlers
logging.basicConfig(level="INFO", format="%(message)s")
Host.load().session("t")
assert not sys.modules["structlog"].is_configured()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stderr.split("\n")[0].removeprefix(PREFIX))["sessionId"] == "t"


class Leaky:
    """Raises, on the calls that `failing` picks, with the text that it was given."""

    failing = itertools.repeat(False)

    @hookimpl
    def archive_save(self, texts):
        if next(self.failing):
            raise OSError(*texts[:1])

    @hookimpl
    def spill_store_save(self, content):
        raise ValueError(content)


_REPLIES = st.lists(st.sampled_from([5, 400, 700, 2500]), min_size=1, max_size=3)


def test_no_record_or_log_line_holds_content(host_for, audit, caplog):
    caplog.set_level(logging.DEBUG)
    hosts, leaky, ids = [host_for(p, **TIGHT) for p in PROFILES], Leaky(), itertools.count()
    for host in hosts:
        host.context.register(leaky)

    @settings(max_examples=4)
    @example("", [[400], [700], [700, 700], [2500], [2500, 2500], [700], [700]], [False])
    @example("", [[2500]] * 4, [True])
    @given(
        st.text(max_size=5),
        st.lists(_REPLIES, min_size=5, max_size=7),
        st.lists(st.sampled_from([False, False, False, True]), min_size=3, max_size=9),
    )
    def check(noise, replies, failing):
        secret, refusals = f"{noise}SECRET", itertools.cycle([True, False])

        def summarize(messages):
            if next(refusals):
                raise RuntimeError(secret)
            return secret

        for host in hosts:
            leaky.failing = itertools.cycle(failing)
            session = host.session(f"s{next(ids)}", context_window=6000, summarize=summarize)
            history = [{"role": "system", "content": secret}, user(secret)]
            for number, sizes in enumerate(replies):
                names = [f"{secret}{number}.{n}" for n in range(len(sizes))]
                calls = [call(name, secret, command=f"cat {secret}.md") for name in names]
                history.append({"role": "assistant", "content": None, "tool_calls": calls})
                for name, size in zip(names, sizes, strict=True):
                    text = f"error: {words('SECRET', size)}"
                    history.append({"role": "tool", "tool_call_id": name, "content": text})
                session.prepare(history, system=secret)
                history += [{"role": "assistant", "content": secret}, user(secret)]
            session.recover_overflow(history)
            for tool in ("retrieve_spill", "context_compression_retrieve"):
                session.call_tool(tool, {"ref": secret, "spillId": secret, "query": secret})
        assert "SECRET" not in caplog.text

    check()
    assert len({record["kind"] for record in audit()}) == 6
    rewriters = {record["component"] for record in audit("rewrite")}
    assert rewriters >= {"fresh", "aggregate", "native-tool-result", "history", "tail-trim"}
    assert {record["errorName"] for record in audit("failure")} == {
        "OSError",
        "ValueError",
        "RuntimeError",
    }


@pytest.mark.parametrize("profile", SELECTOR_PROFILES[1:])
def test_requests_stay_valid_replay_exactly_and_lose_nothing(host_for, profile):
    host, restarted = (host_for(profile, auto=False, **TIGHT) for _ in range(2))
    ids = itertools.count()

    @settings(max_examples=6)
    @given(st.lists(st.tuples(_REPLIES, st.booleans()), min_size=4, max_size=9))
    def check(replies):
        name, history = f"s{next(ids)}", [user(), *steps(1, 10), REPLY, user()]
        session = host.session(name, context_window=6000)
        for number, (sizes, ends_turn) in enumerate(replies):
            history += step(*((f"r{number}.{n}", size) for n, size in enumerate(sizes)))
            before = copy.deepcopy(history)
            request = session.prepare(history)
            assert history == before
            assert_paired(request)
            assert session.prepare(request) == request == session.prepare(history)
            history += [REPLY, user()] * ends_turn
        assert restarted.session(name, context_window=6000).prepare(before) == request
        for original in set(shown(history).values()) - set(shown(request).values()):
            assert spill_id(original)[:19] in json.dumps(request)
            assert read_back(session, spill_id(original)) == original

    check()
