"""Fresh, Aggregate and Native, and the profiles that are made of them."""

import pytest
from selector.building import (
    CLEARED,
    IMAGE,
    STUB,
    changed,
    last_reason,
    ref_in,
    shown,
    starting,
    step,
    steps,
    words,
    work,
)
from support import exchange, prose, read_back, user

from token_optimizer import Decision, hookimpl
from token_optimizer.reducers.marker import is_marked
from token_optimizer.reducers.pipeline import Named
from token_optimizer.values.messages import spill_id


def size(text):
    return len(text.split())


def test_off_changes_nothing_but_still_summarises(start, audit):
    session = start("off", window=100_000, session={"summarize": lambda messages: "Notes."})
    history = work(7, 10_000)
    assert session.prepare(history) == history
    assert {record["status"] for record in audit("component-evaluation")} == {"disabled"}
    assert "Notes." in session.prepare([*history, *steps(1, 10_000, 7)])[0]["content"]


@pytest.mark.parametrize(
    ("profile", "trigger", "target"),
    [
        ("balanced", 8192, 3072),
        ("cache-strict", 8192, 3072),
        ("savings", 4096, 1536),
        ("adaptive", 8192, 3072),
        ("custom", 8192, 3072),
    ],
)
def test_fresh_cuts_only_above_its_trigger_and_to_its_target(start, profile, trigger, target):
    session = start(profile)
    history = [user(), *step(("at", trigger)), *step(("above", trigger + 1))]
    request = session.prepare(history)
    assert changed(request, history) == ["above"]
    text, original = shown(request)["above"], shown(history)["above"]
    assert is_marked(text)
    assert target / 2 < size(text) <= target
    assert read_back(session, spill_id(original)) == original


def test_fresh_meets_its_target_with_deepseeks_tokenizer(start, deepseek_tokenizer, audit):
    session = start("savings", tokenizer=deepseek_tokenizer)
    log = f"{prose(1, 20_000)}\nerror: 磁盘已满\n{prose(2, 20_000)}"
    text = session.prepare([user(), *exchange("c", log, command="make")])[-1]["content"]
    (record,) = audit("rewrite")
    count = session.agent.counter.count
    assert (record["tokensBefore"], record["tokensAfter"]) == (count(log), count(text))
    assert count(text) <= 1536
    assert "error: 磁盘已满" in text


def test_fresh_reduces_errors_and_stubs_results_of_several_blocks(start):
    blocks = [{"type": "text", "text": words(name, 5000)} for name in "ab"]
    failure = f"{words('e', 9000)}\nfatal: no route"
    history = [
        user(),
        *step(("blocks", blocks), ("error", failure, {"is_error": True})),
        *step(("both", [*blocks, {"type": "text", "text": "\nfatal: x"}], {"is_error": True})),
    ]
    results = shown(start("balanced").prepare(history))
    assert results["blocks"][0]["text"].startswith(f"{STUB}\ntool: bash\nsource: session://")
    assert "fatal: no route" in results["error"]
    assert size(results["error"]) <= 3072
    assert results["both"][0]["text"].startswith(f"{CLEARED}\ntool: bash\nstatus: error\n")
    assert "retained_anchor: fatal: x" in results["both"][0]["text"]


def test_a_target_that_not_even_the_stub_meets_keeps_the_result(start, audit):
    history = work(1, 2000)
    session = start("balanced", freshTriggerTokens=1000, freshTargetTokens=16)
    assert session.prepare(history) == history
    assert last_reason(audit, "fresh") == "no-valid-reduction"


def protected(tokens):
    return [
        ("image", [{"type": "text", "text": words("i", tokens)}, IMAGE]),
        ("todo", tokens, {"tool": "todo_write"}),
        ("answer", f"User has answered your question: {words('u', tokens)}"),
        ("spill", tokens, {"tool": "retrieve_spill"}),
        ("ref", tokens, {"tool": "context_compression_retrieve"}),
        ("small", "a " * 590),
    ]


@pytest.mark.parametrize("profile", ["savings", "native"])
def test_protected_results_stay_and_do_not_block_the_others(start, profile):
    history = [user(), *step(*protected(5000), ("plain", 4200))]
    request = start(profile, window=36_000).prepare(history)
    assert changed(request, history) == ["plain"]


class Redactor:
    @hookimpl
    def tools_post_execute(self, result):
        return Decision(content=words("safe", 9000)) if result.call_id == "secret" else None


def test_aggregate_leaves_what_another_plugin_replaced(host_for):
    host = host_for("savings")
    host.context.register(Redactor())
    history = [user(), *step(("secret", 100), ("a", 4000), ("b", 4000))]
    request = host.session("s").prepare(history)
    assert starting(request, STUB) == ["a", "b"]
    assert shown(request)["secret"] == words("safe", 9000)


def test_aggregate_stubs_the_largest_successes_until_it_meets_its_target(start, audit):
    error = {"is_error": True}
    sizes = [("a", 7000), ("b", 3000), ("e", 8000, error), ("c", 8000), ("d", 6769)]
    history = [user(), *step(*sizes)]
    session = start("balanced")
    request = session.prepare(history)
    assert starting(request, STUB) == ["a", "c", "d"] == changed(request, history)
    assert sum(map(size, shown(request).values())) <= 12_288
    assert [r["tokensBefore"] for r in audit("rewrite")] == [8000, 7000, 6769]
    assert is_marked(shown(request)["a"])
    assert session.prepare(history) == request == session.prepare(request)


def test_aggregate_counts_one_step_and_fires_only_above_its_trigger(start, audit):
    session, history = start("balanced"), [user()]
    for name in "xy":
        history += step(*((f"{name}{n}", 8192) for n in range(4)))
        assert session.prepare(history) == history
    assert last_reason(audit, "aggregate") == "at-or-below-trigger"


def test_aggregate_takes_errors_last_and_keeps_their_evidence(start):
    failure = f"{words('e', 2000)}\nTraceback (most recent call last):\n{words('f', 2000)}"
    errors = [(f"e{n}", failure, {"is_error": True}) for n in range(4)]
    request = start("savings").prepare([user(), *step(*errors, ("ok", 1000))])
    assert starting(request, STUB) == ["ok"]
    assert starting(request, CLEARED) == ["e0", "e1", "e2", "e3"]
    assert "retained_anchor: Traceback (most recent call last):" in shown(request)["e0"]


def test_aggregate_supersedes_fresh_and_names_the_first_original(start, audit):
    session = start("savings", aggregateTriggerTokens=2000, aggregateTargetTokens=1700)
    history = [user(), *step(("a", 9000), ("b", 9000))]
    request = session.prepare(history)
    (name,) = starting(request, STUB)
    stub, original = shown(request)[name], shown(history)[name]
    assert f"[SPILL_ID: {spill_id(original)}; " in stub
    reply = session.call_tool(
        "context_compression_retrieve", {"ref": ref_in(stub), "query": "w8999"}
    )
    assert f"{name}w8999" in reply
    assert audit(component="fresh", reason="superseded-by-aggregate")


def test_aggregate_that_falls_short_only_warns(start, audit, caplog):
    history = [user(), *step(*protected(4000))]
    assert start("savings").prepare(history) == history
    assert last_reason(audit, "aggregate") == "no-valid-reduction"
    assert "stay above aggregateTargetTokens" in caplog.text


@pytest.mark.parametrize(("profile", "window"), [("savings", 1_000_000), ("native", 30_000)])
def test_a_new_result_has_the_same_bytes_in_every_session(start, profile, window):
    history = [user(), *step(*((f"c{n}", 4000 + 50 * n) for n in range(7)))]
    one, other = (start(profile, id=name, window=window).prepare(history) for name in "ab")
    assert one == other != history


def test_native_waits_for_the_threshold_then_trims_every_large_result(start, audit):
    asked = []
    session = start("native", window=30_000, session={"summarize": asked.append})
    history = [user(), *step(("old", 10_000)), *step(("at", 4096))]
    assert session.prepare(history) == history
    assert last_reason(audit, "native-tool-result") == "below-compaction-threshold"
    history += step(("new", 10_000))
    request = session.prepare(history)
    assert changed(request, history) == ["old", "new"]
    assert not asked
    text, original = shown(request)["old"], shown(history)["old"]
    gap = f"[... tool result middle pruned; source={ref_in(text)}; use context_compression_retrieve"
    assert text.startswith(f"{original[:4096]}\n\n{gap} if needed ...]\n\n[chars 4096-")
    assert f"\n{original[-1024:]}\n\n[SPILL_ID: {spill_id(original)}" in text


@pytest.mark.parametrize(("head", "reducer"), [(4096, "head-tail"), (4_000_000, "whole-result")])
def test_native_halves_head_and_tail_ten_times_and_then_stubs(start, audit, head, reducer):
    keys = {"nativeTriggerTokens": 1000, "nativeTargetTokens": 300, "headChars": head}
    start("native", window=10_000, **keys).prepare(work(1, 9000))
    (record,) = audit("rewrite")
    assert record["reducer"] == f"native-{reducer}"
    assert record["tokensAfter"] <= 300


def test_native_acts_on_overflow_whatever_the_threshold(start, audit):
    session, history = start("native", auto=False), work(2, 9000)
    assert session.prepare(history) == history
    assert changed(session.recover_overflow(history), history) == ["c0", "c1"]
    assert session.recover_overflow(history) is None


@pytest.mark.parametrize("switch", ["compaction", "ageing"])
def test_native_leaves_what_was_sent_when_switched_off(start, switch):
    session, history = start("native", window=30_000, **{switch: False}), work(1, 15_000)
    session.prepare(history)
    history += step(("new", 10_000))
    assert changed(session.prepare(history), history) == ["new"]


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (
            "deepseek-v4-pro",
            "run `token-optimizer tokenizers download deepseek-ai/DeepSeek-V4-Pro`",
        ),
        ("other", "`token-optimizer tokenizers download`"),
    ],
)
def test_without_exact_counts_it_fails_open_and_says_why_once(load, audit, caplog, model, advice):
    session = load(profile="savings").session("s", model=model, context_window=1_000_000)
    history = work(3, 9000)
    assert [session.prepare(history[:end]) for end in (3, 5, 7)][-1] == history
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert advice in warning
    skipped = audit(reason="exact-tokenizer-unavailable")
    assert {record["component"] for record in skipped} == {"fresh", "aggregate", "history"}


def test_without_an_archive_nothing_is_rewritten(start, audit):
    history = work(1, 9000)
    assert start("savings", {"id": "archive", "disabled": True}).prepare(history) == history
    assert last_reason(audit, "fresh") == "recovery-tool-unavailable"


class FirstLine:
    @hookimpl
    def result_reducers(self):
        return [Named("first-line", lambda output, budget: output.text.partition("\n")[0])]


def test_fresh_asks_other_packages_reducers_first(host_for, audit):
    host = host_for("balanced", {"id": "lean", "disabled": True})
    host.context.register(FirstLine())
    host.session("s").prepare(work(1, 9000))
    assert audit("rewrite")[0]["reducer"] == "first-line"


@pytest.mark.parametrize("enabled", [False, True])
def test_code_skeleton_keeps_every_declaration_of_a_long_file(start, enabled):
    body = "".join(f"    total += weigh(item, {n})\n" for n in range(40))
    source = "".join(f"@cache\ndef part_{n}(\n    item,\n):\n{body}" for n in range(40))
    session = start("savings", codeSkeleton={"enabled": enabled})
    text = session.prepare([user(), *exchange("c", source, "read", path="a.py")])[-1]["content"]
    assert size(text) <= 1536
    kept = [f"@cache\ndef part_{n}(\n    item,\n):\n" in text for n in range(40)]
    assert all(kept) == enabled
