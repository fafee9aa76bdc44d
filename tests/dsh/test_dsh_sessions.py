"""Whole turns in the real DSH. A boot takes seconds, so each test goes a long way with one."""

import itertools
import json
import signal
import threading

import pytest
from dsh.rig import (
    FAILING_RUN,
    FIGURES,
    RUN_TESTS,
    checkpoint_in,
    data_of,
    retrieve,
    spill_in,
    window,
)
from dsh.scripted_model import OVERFLOW, Call, Fail, Say
from support import prose

from token_optimizer.adapters.dsh.install import uninstall
from token_optimizer.measure.tokens import ESTIMATE
from token_optimizer.plugins.selector.texts import reference

pytestmark = pytest.mark.usefixtures("shell")
WHOLE_RUN = FAILING_RUN + "[exit code: 1]"
DONE = Say("Done.")


def reads(rig, count, chars, start=0):
    """Calls that read `count` documents, each of which names itself in its middle."""
    for number in range(start, start + count):
        half = prose(number, chars // 2)
        text = f"{half}\nneedle-{number}\n{prose(-number - 1000, chars // 2)}\n"
        (rig.workspace / f"{number}.md").write_text(text)
        yield Call("read", {"file_path": f"{number}.md"})


def prompt_tokens(request):
    return request.usage["input_tokens"] + request.usage["cache_read_input_tokens"]


def assert_extends(requests):
    for earlier, later in itertools.pairwise(requests):
        assert later.parts[: len(earlier.parts)] == earlier.parts


def test_results_are_reduced_retrieved_inherited_and_resumed(rig):
    profile = rig.install("sdk")
    with rig.sdk() as harness:
        session = harness.start_session("main")
        events, requests = rig.turn(session, [RUN_TESTS, retrieve("test_case_345 "), DONE])
        reduced, found = requests[-1].tool_results
        assert len(reduced) < len(WHOLE_RUN) / 10
        assert "assert 41 == 42" in reduced and "[exit code: 1]" in reduced
        assert "test_case_345 PASSED" in found and "test_case_345 " not in reduced
        assert_extends(requests)
        copies = [path.read_text() for path in rig.folder.glob("tmp/dsh-spill-*/**/*bash.txt")]
        assert copies == [WHOLE_RUN]
        figures = data_of(events, FIGURES)[-1]
        assert (figures["requests"], figures["retrievals"], figures["compressedResults"]) == (
            3,
            1,
            1,
        )
        assert figures["savedChars"] == len(WHOLE_RUN) - len(reduced)
        assert figures["cacheReadTokens"] == sum(
            request.usage["cache_read_input_tokens"] for request in requests
        )

        # A stranger cannot read the spill; a spawned and a forked sub-agent can.
        ask = retrieve("test_case_77 ", lambda _: reduced)
        _, requests = rig.turn(harness.start_session("stranger"), [ask, DONE])
        assert "unavailable" in requests[-1].tool_results[-1]
        for tool in ("subagent", "subagent_fork"):
            assert "test_case_77 PASSED" in delegate(rig, session, tool, ask)

        # Asking again straight away gets the whole output.
        _, requests = rig.turn(harness.start_session("again"), [RUN_TESTS, RUN_TESTS, DONE])
        assert requests[-1].tool_results == [reduced, WHOLE_RUN]

        # DSH would have cut this to 50,000 characters itself, so no more than that is saved.
        loud = Call(
            "bash", {"description": "Log", "command": "printf 'the disk is full\\n%.0s' {1..9999}"}
        )
        events, requests = rig.turn(harness.start_session("loud"), [loud, DONE])
        figures = data_of(events, FIGURES)[-1]
        assert figures["originalChars"] > 64_000
        whole = ESTIMATE.count("the disk is full\n" * 4000) * 50_000 / 68_000
        assert 0.9 * whole < figures["netTokens"] < whole

        # `read` cuts this line inside a surrogate pair.
        (rig.workspace / "wide.log").write_text(("x" + "🙂" * 1500 + "\n") * 20, encoding="utf-8")
        script = [Call("read", {"file_path": "wide.log"}), RUN_TESTS, DONE]
        events, _ = rig.turn(harness.start_session("wide"), script)
        assert [each["problem"] for each in data_of(events, FIGURES)] == [None] * 3

    with rig.sdk() as harness:
        _, requests = rig.turn(harness.resume_session("main"), [ask, OVERFLOW, DONE])
        assert requests[0].tool_results[0] == reduced
        assert "test_case_77 PASSED" in requests[1].tool_results[-1]
        assert [request.purpose for request in requests[2:]] == ["compaction", "step"]
        assert requests[-1].prompt_chars < requests[1].prompt_chars
        checkpoint = checkpoint_in(requests[-1])

    assert uninstall(profile)
    with rig.sdk() as harness:
        _, requests = rig.turn(harness.resume_session("main"), [RUN_TESTS, DONE])
        assert checkpoint_in(requests[0]) == checkpoint
        assert requests[-1].tool_results[-1] == WHOLE_RUN


def delegate(rig, session, tool, step):
    """Have a sub-agent take `step`, and return the result that it got."""
    results, answered, asked = [], threading.Event(), set()
    report = f"Report of {tool}."
    call = Call(tool, {"description": "Look it up", "prompt": "Look it up."})

    def route(request):
        first = request.session_id not in asked
        asked.add(request.session_id)
        if request.session_id == session.id:
            return call if first else DONE
        if first:
            return step(request)
        results.append(request.tool_results[-1])
        answered.set()
        return Say(report)

    rig.model.route = route
    session.run("Delegate.")
    assert answered.wait(60)
    # The report wakes the parent, and that turn must be over before the script goes on.
    for _ in range(200):
        session.run("Anything new?")
        last = next(r for r in reversed(rig.model.requests) if r.session_id == session.id)
        if report in "".join(last.parts):
            break
    rig.model.route = None
    return results[0]


def test_compaction_fires_at_the_threshold_and_loses_nothing(rig):
    rig.install("sdk")
    # DSH's own engine would fire first here, at 40%, if it did not stand down.
    stock = {"id": "compaction-basic", "config": {"thresholdRatio": 0.4, "headroomTokens": 1000}}
    with rig.sdk(window(80_000), stock, ageing=False, maxTokens=999) as harness:
        session = harness.start_session("long")
        script = [*reads(rig, 20, 10_000), retrieve("needle-0", checkpoint_in), DONE]
        events, requests = rig.turn(session, script, "Read them all, in order.")
        (at,) = (n for n, request in enumerate(requests) if request.purpose == "compaction")
        step = prompt_tokens(requests[at - 1]) - prompt_tokens(requests[at - 2])
        assert abs(prompt_tokens(requests[at - 1]) - 0.625 * 80_000) < step
        assert_extends(requests[:at])
        assert_extends(requests[at + 1 :])
        assert (
            requests[at].usage["input_tokens"] < 2 * step and requests[at].body["max_tokens"] == 999
        )
        assert prompt_tokens(requests[at + 1]) < 25_000

        checkpoint = checkpoint_in(requests[-1])
        assert "Earlier work, summarised." in checkpoint
        assert checkpoint.count("<user>") == 1 and "Read them all, in order." in checkpoint
        assert "needle-0" in requests[-1].tool_results[-1]
        assert data_of(events, FIGURES)[-1]["compactionCount"] == 1

        # With no summary to be had, an overflow still recovers; a second one ends the turn.
        rig.model.route = lambda r: Fail(400, "No.") if r.purpose == "compaction" else None
        _, requests = rig.turn(session, [OVERFLOW, DONE])
        assert requests[-1].prompt_chars < requests[0].prompt_chars * 0.8
        rig.model.play([OVERFLOW] * 5)
        assert session.run("Again.").finish_reason == "error"
        assert rig.model.steps_left >= 3
    assert not any("middle pruned" in "".join(each.parts) for each in rig.model.requests)


def test_old_exchanges_are_aged_and_stay_so_after_a_restart(rig):
    rig.install("sdk")
    # With no discount for the cache, every cut pays at once.
    config = {"prices": {"input": 1, "cacheRead": 1, "cacheWrite": 1, "output": 1}}
    body = f"{prose(1, 4000)}\nneedle-written\n{prose(2, 4000)}"
    write = Call("write", {"file_path": "notes.txt", "content": body})
    script = [*reads(rig, 1, 10_000), write, *reads(rig, 100, 200, start=1), DONE]
    with rig.sdk(**config) as harness:
        events, requests = rig.turn(harness.start_session("aged"), script)
        last = requests[-1]
        assert not any("needle-0" in text for text in last.tool_results)
        blocks = (block for message in last.body["messages"] for block in message["content"])
        lines = [line for block in blocks for line in block.get("text", "").split("\n")]
        first_read = next(line for line in lines if line.startswith("- read"))
        (note,) = (line for line in lines if line.startswith("- write `notes.txt`"))
        assert data_of(events, FIGURES)[-1]["netTokens"] > 0

    with rig.sdk(**config) as harness:
        read = retrieve("needle-0", lambda _: first_read)
        written = retrieve("needle-written", lambda _: note.partition("arguments")[2])
        _, requests = rig.turn(harness.resume_session("aged"), [read, written, DONE])
        assert_extends([last, requests[0]])
        assert "needle-0" in requests[-1].tool_results[-2]
        assert "needle-written" in requests[-1].tool_results[-1]


def test_a_selector_profile_brings_its_own_tool_and_is_audited(rig, deepseek_tokenizer):
    rig.install("sdk")
    rig.env["TOKEN_OPTIMIZER_DSH_AUDIT"] = str(audit := rig.folder / "audit.log")

    def look_up(request):
        ref = reference("picky", "event", spill_in(request.tool_results[0]))
        return Call("context_compression_retrieve", {"ref": ref, "query": "test_case_345 "})

    with rig.sdk(profile="savings", tokenizer=deepseek_tokenizer) as harness:
        events, requests = rig.turn(harness.start_session("picky"), [RUN_TESTS, look_up, DONE])
    reduced, found = requests[-1].tool_results
    assert "test_case_345 " not in reduced and "test_case_345 PASSED" in found
    assert_extends(requests)
    assert data_of(events, FIGURES)[-1]["basis"] == "measured"
    assert '"sessionId":"picky","kind":"rewrite"' in audit.read_text()
    assert "test_case" not in audit.read_text() and audit.stat().st_mode & 0o077 == 0


def test_with_compaction_off_only_dsh_cuts_and_its_cuts_are_named(rig):
    rig.install("sdk")
    stock = {"id": "compaction-basic", "config": {"headroomTokens": 1000}}
    with rig.sdk(window(80_000), stock, compaction=False) as harness:
        session = harness.start_session("off")
        events, requests = rig.turn(session, [RUN_TESTS, *reads(rig, 18, 10_000), DONE])
        assert prompt_tokens(requests[-1]) > 0.68 * 80_000
        assert_extends(requests)
        assert not data_of(events, "compaction/start") and not data_of(events, "compaction/prune")
        assert "SPILL_ID" in requests[-1].tool_results[0]

        # At DSH's own 80%, its pruner cuts the middle out of each document.
        first = retrieve("needle-0", lambda request: request.tool_results[1])
        _, requests = rig.turn(session, [*reads(rig, 4, 10_000, start=18), first, DONE])
        results = [text for request in requests for text in request.tool_results]
        pruned = [text for text in results if "middle pruned" in text]
        assert pruned and all(text.count("[SPILL_ID: ") == 1 for text in pruned)
        assert "needle-0" not in requests[-1].tool_results[1]
        assert "needle-0" in requests[-1].tool_results[-1]

        # On an overflow it prunes and summarises in one go.
        script = [*reads(rig, 1, 10_000, start=30), RUN_TESTS, OVERFLOW]
        _, requests = rig.turn(session, [*script, retrieve("needle-30", checkpoint_in), DONE])
        assert "needle-30\n" in requests[-1].tool_results[-1]


def test_a_program_gets_whole_values_and_the_log_a_short_copy(rig):
    from deepseek_harness_runtime import bundled_runtime_path

    rig.install("sdk")
    tests = {**RUN_TESTS.arguments, "command": (rig.workspace / "run-tests").read_text()}
    # `run_code` starts DSH's executable in the sandbox, which hides the temporary folder. In the
    # workspace it is visible wherever the checkout lies.
    rig.workspace = bundled_runtime_path().parent
    code = f"""
        const run = await tools.bash({json.dumps(tests)})
        return `got ${{run.stdout.text.length}}`"""

    def look_up(_request):
        arguments = {"spillId": spill_in(logged["content"][0]["text"]), "query": "case_9 "}
        program = f"return await tools.retrieve_spill({json.dumps(arguments)})"
        return Call("run_code", {"description": "Look", "code": program})

    with rig.sdk({"id": "tools", "config": {"mode": "ptc"}}) as harness:
        session = harness.start_session()
        script = [Call("run_code", {"description": "Test", "code": code}), DONE]
        events, requests = rig.turn(session, script)
        assert f"got {len(FAILING_RUN)}" in requests[-1].tool_results[0]
        (logged,) = data_of(events, "tool/ptc-dispatch")
        assert len(logged["content"][0]["text"]) < len(FAILING_RUN) / 10
        _, requests = rig.turn(session, [look_up, DONE])
        assert "test_case_9 PASSED" in requests[-1].tool_results[-1]


def test_a_child_that_dies_or_hangs_in_mid_turn_costs_nothing(rig):
    rig.install("sdk")
    rig.env["TOKEN_OPTIMIZER_DSH_TIMEOUT"] = "5"

    def kill_and_retrieve(request):
        rig.signal_child(signal.SIGKILL)
        return retrieve("test_case_5 ")(request)

    # The child is frozen once it has taken in the reply, while the command still runs.
    wait = "until [ -e frozen ]; do sleep 0.05; done; sh ./run-tests"
    seen = []

    def freeze(notification):
        event = notification.payload.get("event", {})
        seen.append(json.dumps(event))
        due = event.get("type") == FIGURES and any("until [" in each for each in seen)
        if due and not (rig.workspace / "frozen").exists():
            rig.signal_child(signal.SIGSTOP)
            (rig.workspace / "frozen").touch()

    def kill_during_summary(request):
        if request.purpose == "compaction":
            rig.signal_child(signal.SIGKILL)

    with rig.sdk() as harness:
        session = harness.start_session()
        script = [RUN_TESTS, kill_and_retrieve, *reads(rig, 1, 5000)]
        script += [Call("bash", {"description": "Test", "command": wait}), RUN_TESTS, DONE]
        events, requests = rig.turn(session, script, on_notification=freeze)
        reduced, found, _, unanswered, recovered = requests[-1].tool_results
        assert "test_case_5 PASSED" in found
        assert unanswered == WHOLE_RUN
        assert spill_in(recovered) == spill_in(reduced)
        assert_extends(requests)
        problems = [figures["problem"] for figures in data_of(events, FIGURES)]
        assert any("did not answer in time" in str(each) for each in problems)
        assert problems[-1] is None

        rig.model.route = kill_during_summary
        _, requests = rig.turn(session, [OVERFLOW, retrieve("needle-0", checkpoint_in), DONE])
        assert "needle-0" in requests[-1].tool_results[-1]


def test_without_python_results_pass_through(rig):
    profile = rig.install("headless")
    (profile.bundle / "installed.json").write_text(json.dumps({"python": str(rig.folder / "gone")}))
    rig.model.play([RUN_TESTS, DONE])
    output, errors = rig.start("headless", rig.patches(), "Test it.").communicate(timeout=120)
    assert output.strip().endswith("Done.")
    assert errors.count("cannot be started (ENOENT)") == 1
    assert [r.tool_results for r in rig.model.requests if r.tool_results] == [[WHOLE_RUN]]


def test_a_bad_config_is_reported_and_cuts_nothing(rig):
    rig.install("headless")
    rig.model.play([RUN_TESTS, DONE])
    rig.env["TOKEN_OPTIMIZER_DSH_AUDIT"] = str(rig.folder / "absent" / "audit.log")
    run = rig.start("headless", rig.patches(compacton=False), "Test it.")
    _, errors = run.communicate(timeout=120)
    assert errors.count("key 'compacton' is unknown (did you mean 'compaction'?)") == 1
    assert "cannot write to $TOKEN_OPTIMIZER_DSH_AUDIT" in errors
    (last,) = (request for request in rig.model.requests if request.tool_results)
    assert last.tool_results == [WHOLE_RUN]
    assert "retrieve_spill" in [tool["name"] for tool in last.body["tools"]]
