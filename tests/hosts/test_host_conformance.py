"""What every client and framework has to do, judged by the requests that reach the provider.

The loopback also refuses, and so fails the test on, any request that breaks a provider's rules.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Barrier

import pytest
from hosts import wire
from hosts.drivers import DRIVERS, SYSTEM
from hosts.loopback import SUMMARY, retrieve, run, spill_in
from hosts.outputs import NEEDLE, bash, failing_run
from hosts.rules import without
from hosts.wire import Reply

from token_optimizer.values.messages import spill_id

WINDOW = 6000
FRAMEWORKS = [name for name in DRIVERS if not name.startswith("client")]
every_host = pytest.mark.parametrize("name", DRIVERS)
every_mode = pytest.mark.parametrize(
    ("name", "mode"),
    [(name, mode) for name in DRIVERS for mode in ("sync", "async", "stream")]
    + [("langchain-anthropic", "async stream")],
)


def agent(name, host, window=None, tool=bash):
    return DRIVERS[name](name.partition("-")[2], host, window, tool)


def reads(count):
    return [run(f"cat chapter{number}.md") for number in range(count)]


def reads_until_summarised(model):
    def reply(_):
        return "Mended." if model.summaries else run(f"cat chapter{len(model.requests) - 1}.md")

    return [reply] * 30


def breaks(requests):
    """How many requests do not extend the one before."""
    sent = [without(seen.messages, "cache_control") for seen in requests]
    return sum(after[: len(before)] != before for before, after in pairwise(sent))


def billed(host):
    [record] = host.log.records()
    return [event.data["usage"] for event in host.log.events(record.id, kind="usage")]


@every_mode
def test_a_result_is_reduced_retrieved_and_billed(name, mode, model, load):
    host = load()
    model.script = [
        run("pytest"),
        lambda seen: retrieve(spill_in(seen.results[0]), query="test_case_217"),
        "Mended.",
    ]
    text, history = agent(name, host).say(None, "Mend the lamp.", mode)

    assert text == "Mended."
    reduced, retrieved = model.requests[-1].results
    assert len(reduced) < len(failing_run()) / 5
    assert "AssertionError: 1 != 2" in reduced and NEEDLE not in reduced
    assert NEEDLE in retrieved
    assert "test_case_300 PASSED" in repr(history), "the caller's history keeps the original"
    assert breaks(model.requests) == 0
    assert {(seen.system, *sorted(seen.tools)) for seen in model.requests} == {
        (SYSTEM, "bash", "retrieve_spill")
    }
    written = wire.WRITTEN if name.endswith("anthropic") else 0
    assert [
        (u["uncached"], u["cache_read"], u["cache_write"], u["output"]) for u in billed(host)
    ] == [
        (seen.size // 5 + 20 - wire.CACHED - written, wire.CACHED, written, wire.OUTPUT)
        for seen in model.requests
    ]


@every_mode
def test_the_agents_own_model_writes_the_summary(name, mode, model, load):
    model.script = reads_until_summarised(model)
    driver = agent(name, load(ageing=False, maxTokens=700), WINDOW)
    text, _ = driver.say(None, "Mend the lamp.", mode)

    assert text == "Mended.", "no word of the summary is streamed to the user"
    [summary], first, last = model.summaries, model.requests[0], model.requests[-1]
    assert (summary.system, summary.max_tokens) == (SYSTEM, 700)
    assert (summary.body["model"], summary.body["tools"]) == (
        first.body["model"],
        first.body["tools"],
    )
    shared = without(summary.messages[:-2], "cache_control")
    assert any(
        without(s.messages[: len(shared)], "cache_control") == shared for s in model.requests
    )
    assert SUMMARY in last.said[0] and "Mend the lamp." in last.said[0]
    assert bash("cat chapter0.md") not in last.results
    assert last.results[-1] == bash(f"cat chapter{len(model.requests) - 2}.md")
    assert breaks(model.requests) == 1


@every_host
def test_old_results_age_and_bound_reasoning_waits_for_the_user(name, model, load):
    driver = agent(name, load(prices={"input": 1, "cacheRead": 1, "cacheWrite": 1, "output": 1}))
    pairs = [Reply(calls=a.calls + b.calls) for a, b in zip(*[iter(reads(12))] * 2, strict=True)]
    edit = {"command": "cat > lamp.md <<EOF\n" + bash("cat draft") + "\nEOF"}
    model.script = [
        Reply(calls=[("bash", edit)]),
        *pairs,
        *[Reply(calls=run("cat x").calls * 3)] * 30,
        "Mended.",
    ]
    _, history = driver.say(None, "Mend the lamp.", "sync")
    assert (breaks(model.requests) > 0) != name.endswith("anthropic")

    original = bash("cat chapter0.md")
    model.script = [retrieve(spill_id(original)[:19]), "Yes."]
    driver.say(history, "Is it done?", "sync")
    before, after = model.requests[-2:]
    assert original not in before.results and spill_id(original)[:19] in str(before.messages)
    assert original in after.results[-1]
    assert not model.summaries


@every_mode
def test_an_overflow_is_recovered_from(name, mode, model, load):
    model.script, model.limit = [*reads(4), "Mended."], 12_000
    text, _ = agent(name, load()).say(None, "Mend the lamp.", mode)

    assert text == "Mended."
    [refused] = model.overflows
    assert model.requests[-1].size < refused.size / 2
    assert model.requests[-1].results == [bash("cat chapter3.md")]


@every_host
def test_an_overflow_that_no_cut_cures_is_raised(name, model, load):
    model.limit = 10
    with pytest.raises(Exception, match=r"too long|context (length|window)"):
        agent(name, load()).say(None, "Mend the lamp.", "stream")
    assert len(model.overflows) == 1


@every_host
@pytest.mark.parametrize(
    "reply", [Reply(SUMMARY, cut_off=True), Reply(SUMMARY, run("ls").calls)], ids=["cut", "call"]
)
def test_a_reply_that_is_no_summary_changes_nothing(name, reply, model, load):
    model.script, model.summary = reads_until_summarised(model), reply
    agent(name, load(ageing=False, maxTokens=700), WINDOW).say(None, "Mend the lamp.", "sync")

    assert model.summaries
    assert breaks(model.requests) == 0


@every_host
def test_a_later_turn_finds_its_cuts_and_spills_after_a_restart(name, model, load):
    model.script = [run("pytest"), *reads_until_summarised(model)]
    _, history = agent(name, load(ageing=False), WINDOW).say(None, "Mend the lamp.", "sync")
    model.script = [retrieve(spill_id(failing_run()), query="test_case_217"), "Yes."]
    agent(name, host := load(ageing=False), WINDOW).say(history, "Did 217 pass?", "async")

    assert NEEDLE in model.requests[-1].results[-1]
    assert len(model.summaries) == breaks(model.requests) == len(host.log.records()) == 1


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_twin_conversations_share_no_session_and_no_spill(name, model, load):
    """They run at once, start with the same words, have no ids and get the same call ids."""
    subjects, both_running = ["lamp", "clock"], Barrier(2, timeout=20)
    spills = [spill_id(failing_run(subject)) for subject in subjects]

    def bash(command: str) -> str:
        """Run a shell command."""
        return failing_run(subjects[both_running.wait()])

    def reply(seen):
        if len(seen.said) == 1:
            return "Done." if seen.results else run("pytest")
        tries = [retrieve(spill, query="test_case_217").calls[0] for spill in spills]
        return "Done." if len(seen.results) > 1 else Reply(calls=tries)

    def converse(_):
        _, history = driver.say(None, "Mend it.", "async")
        driver.say(history, "Look again.", "async")

    model.script, model.repeats_ids = [reply] * 8, True
    driver = agent(name, host := load(), tool=bash)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(converse, range(2)))

    ends = [seen.results for seen in model.requests if len(seen.results) == 3]
    assert sorted(spill_in(own) for own, *_ in ends) == sorted(spills)
    for own, *tries in ends:
        assert ["unavailable" not in text for text in tries] == [s in own for s in spills]
    assert len(host.log.records()) == 2
