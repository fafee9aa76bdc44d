"""History under each gate, Adaptive's cost test, and TailTrim."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selector.building import (
    CLEARED,
    IMAGE,
    REPLY,
    STUB,
    changed,
    cleared,
    document,
    last_reason,
    ref_in,
    shown,
    small_history,
    step,
    steps,
    words,
    work,
)
from support import ANTHROPIC_PRICES, assert_paired, read_back, user

from token_optimizer import Usage, hookimpl
from token_optimizer.plugins.selector import texts
from token_optimizer.values.messages import spill_id

OFF = {"enabled": False}


def names(count):
    return [f"c{n}" for n in range(count)]


def test_sixteen_calls_give_the_same_set_however_they_fall_into_turns(host_for, audit):
    """The newest ten hold 30,000 tokens, and the tail reaches 64,000 at the fifteenth newest."""
    host = host_for(
        "custom",
        custom=document(aggregate=OFF, history={"trigger": 68_000, "minReclaim": 1000}),
    )
    results = [(f"c{n}", words(f"c{n}", 7000 if n < 6 else 3000)) for n in range(16)]
    sessions = iter(range(100))

    @settings(max_examples=12)
    @given(st.lists(st.sampled_from(["parallel", "step", "turn"]), min_size=15, max_size=15))
    def check(joints):
        history, group = [user()], [results[0]]
        for joint, result in zip(joints, results[1:], strict=True):
            if joint != "parallel":
                history += [*step(*group), *([REPLY, user()] if joint == "turn" else [])]
                group = []
            group.append(result)
        history += [*step(*group), REPLY, user()]
        request = host.session(f"s{next(sessions)}").prepare(history)
        assert changed(request, history) == cleared(request) == ["c0"]
        record = audit("rewrite")[-1]
        assert (record["keepRecentToolCalls"], record["keepRecentTokens"]) == (10, 64_000)
        assert (record["completedToolCalls"], record["protectedToolResults"]) == (16, 15)

    check()


def test_the_placeholder(start):
    original = f"{words('a', 900)}\n\x1b[31merror: no space left\x1b[0m\n{words('b', 900)}"
    session = start("balanced", id="run 1/a", **small_history())
    text = shown(session.prepare([user(), *step(("old", original)), *steps(2, 1000)]))["old"]
    ref = f"session://run%201%2Fa/event/{int(spill_id(original)[7:19], 16)}"
    assert text.split("\n") == [
        CLEARED,
        "tool: bash",
        "status: completed",
        f"original_chars: {len(original)}",
        f"source: {ref}",
        f'retrieve: context_compression_retrieve({{"ref":"{ref}"}})',
        "retained_anchor: error: no space left",
        f"spill_id: {spill_id(original)[:19]}",
    ]
    assert read_back(session, spill_id(original)) == original


@given(st.text(), st.integers(0, 2000), st.text(max_size=300), st.text(min_size=1, max_size=300))
def test_a_placeholder_is_short_and_keeps_a_sign_of_trouble(noise, padding, tool, session):
    text = f"{noise}\x07\n{'x ' * padding}permission denied {'y ' * padding}\nbye"
    source = texts.Source(text, spill_id(text), tool, False, session)
    placeholder = texts.named(texts.placeholder(source), source)
    assert len(placeholder) <= 1200
    assert "denied" in placeholder or texts._is_important(noise)


@pytest.mark.parametrize(("profile", "trigger"), [("balanced", 20_000), ("savings", 16_000)])
def test_routine_profiles_clear_one_batch_above_the_linked_trigger(start, audit, profile, trigger):
    session, count = start(profile, window=40_000), trigger // 1000
    history = work(count, 1000)
    assert session.prepare(history) == history
    assert last_reason(audit, "history") == "below-profile-trigger"
    history += steps(1, 1000, count)
    request = session.prepare(history)
    assert cleared(request) == names(4 if profile == "balanced" else 6)
    assert session.prepare(request) == request
    more = steps(1, 1000, count + 1)
    assert session.prepare(history + more) == request + more


def test_cache_strict_waits_for_the_deadline_and_then_gets_well_below_it(start, audit):
    session, history = start("cache-strict", window=40_000), work(27, 1000)
    assert session.prepare(history) == history
    assert last_reason(audit, "history") == "below-micro-deadline"
    assert cleared(session.prepare([*history, *steps(1, 1000, 27)]))
    assert session.projection()["contextTokens"] <= 28_000 - 5120


def test_the_deadline_is_a_last_chance_below_the_trigger(start, audit):
    history = [user(words("u", 10_000)), *steps(18, 1000)]
    assert cleared(start("balanced", window=40_000).prepare(history)) == names(5)


def test_a_last_chance_that_cannot_put_off_the_summary_changes_nothing(start, audit):
    history = [user(words("u", 16_000)), *steps(15, 1000)]
    assert start("balanced", window=40_000).prepare(history) == history
    assert last_reason(audit, "history") == "cannot-reach-deadline-target"


def test_a_batch_that_misses_its_minimum_changes_nothing(start, audit, home):
    history = work(4, 1000)
    assert start("balanced", **small_history(reclaim=2000)).prepare(history) == history
    record = audit(component="history")[-1]
    assert (record["reason"], record["requiredTokens"]) == ("insufficient-reclaim", 2000)
    assert 1900 < record["reclaimTokens"] < 2000
    assert not list(home.glob("**/artifacts/*"))


def test_only_a_deadline_demands_that_the_batch_gets_back_under_the_trigger(start):
    history, keys = work(8, 1000), small_history(calls=6)
    assert cleared(start("balanced", id="linked", **keys).prepare(history)) == []
    assert cleared(start("balanced", window=None, **keys).prepare(history)) == names(2)


@pytest.mark.parametrize(("tail", "count"), [(0, 5), (2000, 4), (2001, 3), (9000, 0)])
def test_the_result_that_crosses_the_token_tail_is_inside_it(start, audit, tail, count):
    keys = small_history(trigger=1, reclaim=1, calls=0, tail=tail)
    assert cleared(start("balanced", window=None, **keys).prepare(work(6, 1000))) == names(count)
    assert count or last_reason(audit, "history") == "protected-working-set"


def test_results_that_the_model_has_not_seen_are_never_cleared(start):
    history = [*work(1, 1000), *step(*((f"p{n}", 1000) for n in range(12)))]
    session = start("balanced", window=None, **small_history(reclaim=1))
    assert cleared(session.prepare(history)) == ["c0"]


def test_every_kind_of_old_result(start):
    blocks = [{"type": "text", "text": words(name, 500)} for name in "ab"]
    old = step(
        ("image", [*blocks, IMAGE]),
        ("error", f"{words('e', 900)}\nexit code 2\nbye", {"is_error": True}),
        ("blocks", blocks),
        ("retrieval", 1000, {"tool": "context_compression_retrieve"}),
        ("placeholder", f"{CLEARED}\n{words('p', 900)}"),
        ("todo", 1000, {"tool": "todo_write"}),
        ("refusal", f"The user rejected this: {words('r', 900)}"),
        ("tiny", "ok"),
        ("reduced", 9000),
    )
    history = [user(), *old, *steps(2, 100)]
    request = start("balanced", window=None, **small_history(trigger=1)).prepare(history)
    assert changed(request, history) == ["error", "blocks", "reduced"]
    results = shown(request)
    assert "status: error\n" in results["error"]
    assert "retained_anchor: exit code 2\n" in results["error"]
    assert results["blocks"][0]["text"].startswith(STUB)
    original = shown(history)["reduced"]
    assert f"original_chars: {len(original)}\n" in results["reduced"]
    assert results["reduced"].endswith(spill_id(original)[:19])


def test_retrievals_and_placeholders_occupy_places_but_are_no_candidates(start, audit):
    fetched = [m for n in "ab" for m in step((n, 2000, {"tool": "retrieve_spill"}))]
    session = start("balanced", window=None, **small_history(reclaim=1))
    assert session.prepare([user(), *fetched]) == [user(), *fetched]
    assert last_reason(audit, "history") == "no-safe-candidates"
    assert cleared(session.prepare([*work(2, 1000), *fetched])) == names(2)


@pytest.mark.parametrize("switch", ["compaction", "ageing"])
def test_a_switch_leaves_old_results_alone(start, audit, switch):
    history = work(6, 1000)
    assert start("balanced", **small_history(), **{switch: False}).prepare(history) == history
    assert audit(component="history", status="disabled", cause=switch)


def test_without_compaction_no_pressure_listener_is_registered(host_for):
    hook = host_for("balanced", compaction=False).hook
    assert not hook.agent_pressure.get_hookimpls() + hook.agent_overflow.get_hookimpls()


def test_history_runs_ahead_of_the_engine_and_spares_the_summary(start):
    asked = []
    session = start("balanced", window=40_000, session={"summarize": asked.append})
    assert cleared(session.prepare(work(33, 1000)))
    assert not asked


def test_an_overflow_counts_as_capacity_pressure(start):
    session, history = start("cache-strict", window=40_000, auto=False), work(20, 1000)
    assert session.prepare(history) == history
    assert cleared(session.recover_overflow(history)) == names(6)


class FullDisk:
    @hookimpl
    def archive_save(self, texts):
        if any(text.startswith("c1w") for text in texts):
            raise OSError(28, "full")


def test_an_archive_that_fails_halfway_leaves_the_whole_batch_undone(host_for, audit):
    host, history = host_for("balanced", **small_history()), work(6, 1000)
    host.context.register(FullDisk())
    assert host.session("s").prepare(history) == history
    assert audit("failure", component="history", stage="pressure", errorName="OSError")


def test_signed_reasoning_makes_it_wait_for_the_users_turn(start, audit):
    signed = {"thinking_blocks": [{"type": "thinking", "thinking": "hm", "signature": "x"}]}
    session = start("balanced", **small_history())
    history = [*work(5, 1000), *step(("last", 1000), **signed)]
    assert session.prepare(history) == history
    assert last_reason(audit, "history") == "signed-reasoning"
    assert cleared(session.prepare([*history, REPLY, user()]))


def test_idle_steps_examine_each_result_once_and_record_each_reason_once(host_for, monkeypatch):
    examined, placeholder = [], texts.placeholder
    monkeypatch.setattr(texts, "placeholder", lambda s: examined.append(s) or placeholder(s))
    host = host_for("balanced", **small_history(trigger=10, reclaim=10**6))
    session, history = host.session("s"), work(40, 100)
    for end in range(3, len(history) + 1, 2):
        session.prepare(history[:end])
    assert len(examined) == 38
    skips = [e.data for e in host.log.events("s", kind="skip") if e.data["component"] == "history"]
    assert [skip["reason"] for skip in skips] == ["protected-working-set", "insufficient-reclaim"]


# Adaptive


def run(session, count, usage):
    """Step until History acts, and return how many results there were then."""
    history = work(count, 1000)
    for results in range(1, count + 1):
        if cleared(session.prepare(history[: 1 + 2 * results])):
            return results
        session.record_usage(usage(1000 * results))
    return None


def warm(prompt):
    return Usage(cache_read=prompt - 1000, cache_write=1000)


def test_adaptive_cuts_once_the_reads_have_paid_for_the_rewrite(start, audit):
    """Reads cost a tenth at one provider and a thirtieth at the other, which waits longer."""
    keys = {"window": None, **small_history(trigger=10_500, reclaim=900, calls=10)}
    routine = run(start("balanced", id="routine", **keys), 60, warm)
    dear = run(start("adaptive", id="dear", prices=ANTHROPIC_PRICES, **keys), 60, warm)
    assert audit(reason="adaptive-cost-rejected", cause="cache-risk-not-clearly-paid-back")
    assert audit("rewrite")[-1]["cause"] == "cost-interval-clearly-favourable"
    deepseek = {"input": 0.66, "cacheRead": 0.022, "output": 1.98}
    cheap = run(start("adaptive", id="cheap", prices=deepseek, **keys), 60, warm)
    # Of n results, k = n - 10 go, after k(k + 19)/2 reads in all. The rewrite is about 9.5 results,
    # at 11.5 reads each under the first prices and at 29 under the second.
    assert (routine, dear, cheap) == (11, 19, 27)


@pytest.mark.parametrize(
    ("prices", "usage", "cause"),
    [
        (ANTHROPIC_PRICES, lambda prompt: None, "usage-unavailable"),
        (
            ANTHROPIC_PRICES,
            lambda prompt: warm(prompt) if prompt < 2000 else None,
            "usage-unavailable",
        ),
        (ANTHROPIC_PRICES, Usage, "cache-split-unavailable"),
        ({}, warm, "price-unavailable"),
    ],
)
def test_adaptive_skips_without_evidence(start, audit, prices, usage, cause):
    assert run(start("adaptive", prices=prices, **small_history()), 20, usage) is None
    assert audit(reason="adaptive-cost-rejected")[-1]["cause"] == cause


def test_adaptive_does_not_trust_another_models_usage(host_for, audit):
    host, history = host_for("adaptive", prices=ANTHROPIC_PRICES, **small_history()), work(30, 1000)
    session = host.session("s", model="one")
    session.prepare(history)
    session.record_usage(warm(30_000))
    assert host.session("s", model="other").prepare(history) == history
    assert audit(reason="adaptive-cost-rejected")[-1]["cause"] == "route-changed"
    assert session.prepare(history) == history
    session.record_usage(warm(30_000))
    assert cleared(session.prepare(history))


def test_capacity_pressure_overrides_adaptive(start, audit):
    assert run(start("adaptive", window=40_000), 30, lambda prompt: None) == 28
    assert audit("rewrite")[-1]["cause"] == "capacity-override"


@pytest.mark.parametrize(
    ("model", "listed"),
    [("deepseek-v4-pro", (0.022, 0.66, 1.98)), ("deepseek-flash", (0.003, 0.15, 0.6))],
)
def test_adaptive_knows_deepseeks_prices(start, model, listed):
    route = {"provider": "deepseek-official", "model": model}
    prices = start("adaptive", session=route).agent.prices
    assert prices.known
    assert (prices.cache_read, prices.cache_write, prices.output) == listed


# Custom and TailTrim


def test_a_custom_policy_that_preserves_the_prefix_waits_for_70_percent(start, audit):
    history = {"trigger": 5000, "minReclaim": 1000, "keepRecentTokens": 0}
    custom = document(prefixPolicy="preserve", history=history)
    assert run(start("custom", window=40_000, custom=custom), 30, warm) == 28
    assert audit(reason="below-micro-deadline", triggerTokens=28_000)


def trimming(reclaim=1500, trigger=100):
    history = {**OFF, "keepRecentToolCalls": 1, "keepRecentTokens": 0, "minReclaim": reclaim}
    return document(history=history, tailTrim={"enabled": True, "trigger": trigger})


def turns(*middle):
    return [*work(1, 2000), REPLY, user(), *middle, REPLY, user(), *steps(2, 2000, 1)]


def notes(request):
    return [m["content"] for m in request if str(m.get("content")).startswith("[TailTrim: ")]


def test_tail_trim_replaces_the_oldest_group_and_loses_nothing(start, audit):
    history = turns(*step(("a", 1000), ("b", "ok"), ("x", 9000)), *step(("d", 2000)))
    session = start("custom", custom=trimming())
    request = session.prepare(history)
    assert_paired(request)
    assert list(shown(request)) == ["c0", "d", "c1", "c2"]
    (note,) = notes(request)
    assert note.split("\n")[1:3] == [f"ref: {ref_in(note)}", "tools: bash, bash, bash"]
    calls = history[5]["tool_calls"]
    removed = [c["function"]["arguments"] for c in calls] + [m["content"] for m in history[6:9]]
    assert [read_back(session, spill) for spill in re.findall(r"sha256:\w+", note)] == removed
    reply = session.call_tool("context_compression_retrieve", {"ref": ref_in(note), "max_lines": 5})
    heading, _, body = reply.partition("\n--- original tool group (jsonl) ---\n")
    assert heading.endswith("kind: tailtrim-group\nrecords: 6")
    records = [json.loads(line.partition(": ")[2]) for line in body.split("\n")]
    assert [record["message"]["content"] for record in records] == removed[:5]
    assert audit("rewrite", component="tail-trim", reducer="pair-preserving-tail-trim")


def test_tail_trim_acts_once_for_each_request(start, audit):
    history = turns(*step(("a", 2000)), *step(("b", 2000)))
    session = start("custom", custom=trimming())
    request = session.prepare(history)
    assert len(notes(request)) == 1
    assert session.prepare(history) == request == session.prepare(request)
    assert last_reason(audit, "tail-trim") == "already-attempted-at-request-boundary"
    assert len(notes(session.prepare([*history, *steps(1, 10, 3)]))) == 2


@pytest.mark.parametrize(("reclaim", "count"), [(2500, 3), (4000, 0)])
def test_small_groups_reach_the_minimum_together_or_not_at_all(start, reclaim, count):
    history = turns(*steps(4, 1000, 10))
    assert len(notes(start("custom", custom=trimming(reclaim)).prepare(history))) == count


@pytest.mark.parametrize(
    "group",
    [
        step(("a", 2000), content="Let me look."),
        step(("a", 2000), reasoning_content="I wonder."),
        step(("a", 2000), ("b", 10, {"is_error": True})),
        step(("a", 2000), ("b", [IMAGE])),
        step(("a", 2000), ("b", 10, {"tool": "retrieve_spill"})),
        step(("a", 2000), ("b", 10, {"tool": "ask_user"})),
        step(("a", 2000), ("a", 2000)),
        [step(("a", 2000), ("b", 10))[at] for at in (0, 2, 1)],
        step(("a", 2000), ("b", 10))[:2],
    ],
)
def test_groups_that_tail_trim_leaves(start, audit, group):
    history = turns(*group)
    assert start("custom", custom=trimming()).prepare(history) == history
    assert last_reason(audit, "tail-trim") == "no-safe-eligible-tool-group"


def test_tail_trim_waits_for_its_trigger(start, audit):
    history = turns(*step(("a", 2000)))
    assert start("custom", custom=trimming(trigger=9000)).prepare(history) == history
    assert last_reason(audit, "tail-trim") == "at-or-below-trigger"


def anthropic(message):
    if message["role"] == "tool":
        block = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
        return [{"role": "user", "content": [{**block, "content": message["content"]}]}]
    uses = [
        {"type": "tool_use", "id": each["id"], "name": "bash", "input": {"command": "cat a.md"}}
        for each in message.get("tool_calls", ())
    ]
    return [{"role": message["role"], "content": uses or message["content"]}]


def responses(message):
    if message["role"] == "tool":
        item = {"type": "function_call_output", "call_id": message["tool_call_id"]}
        return [{**item, "output": message["content"]}]
    calls = message.get("tool_calls", ())
    return [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls] or [
        message
    ]


@pytest.mark.parametrize("translate", [anthropic, responses])
def test_history_and_tail_trim_in_the_other_formats(start, translate):
    custom = trimming()
    custom["history"] |= {"enabled": True, "trigger": 7000}
    history = turns(*step(("gone1", 1000), ("gone2", 1000)))
    session = start("custom", custom=custom, session={"format": translate.__name__})
    request = session.prepare([item for message in history for item in translate(message)])
    assert len(notes(request)) == 1
    assert "gone" not in json.dumps(request)
    assert json.dumps(request).count(CLEARED) == 1
    assert session.prepare(request) == request
