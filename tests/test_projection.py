"""The projection, against two simulated providers: one with us in front of it, one without."""

import json
import re
import uuid
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ANTHROPIC_PRICES, ROOT, code_blocks, exchange, prose, user

from token_optimizer import ToolResult, Usage
from token_optimizer.measure.estimate import estimate
from token_optimizer.plugins.projection import session_projections

MARKER = re.compile(r"SPILL_ID: (sha256:\w+); mode=(\w+); original=(\d+); saved=(\d+)\]")
DONE = {"role": "assistant", "content": "Done."}


def tokens(message):
    calls = [call["function"] for call in message.get("tool_calls", ())]
    texts = [message["content"] or "", *(text for call in calls for text in call.values())]
    return 4 + sum(map(estimate, texts))


class Provider:
    """Bills leading messages that it saw in the last request as cache reads."""

    def __init__(self, preamble=0, keeps_prefix=True):
        self.preamble, self.keeps_prefix = preamble, keeps_prefix
        self.last, self.tokens, self.money = [], 0, 0.0

    def answer(self, request, reply, remember=True):
        shared = 0
        while shared < len(self.last) and request[shared : shared + 1] == [self.last[shared]]:
            shared += 1
        if shared < len(self.last) and not self.keeps_prefix and remember:
            shared = 0
        prompt, output = self.preamble + sum(map(tokens, request)), tokens(reply)
        read = self.preamble + sum(map(tokens, request[:shared])) if self.last else 0
        self.last = list(request) if remember else self.last
        self.tokens += prompt + output
        self.money += (read * 0.1 + (prompt - read) * 1.25 + output * 5) / 1e6
        return Usage(0, read, prompt - read, output)


class Comparison:
    """One agent's work, done with the optimizer and without."""

    def __init__(self, host, usage=True, system=0, keeps_prefix=True):
        self.session = host.session(uuid.uuid4().hex, summarize=self._summarize)
        offered = json.dumps([tool["function"] for tool in self.session.tools])
        self.ours = Provider(system + estimate(offered), keeps_prefix)
        self.theirs = Provider(system)
        self.history, self.plain, self.usage = [user()], [user()], usage

    def work(self, size):
        step = exchange(f"c{len(self.history)}", prose(len(self.history), size))
        self._ask(step)
        self.theirs.answer(self.plain, step[0])
        self.plain += step

    def retrieve(self):
        if found := MARKER.search(json.dumps(self.session.prepare(self.history))):
            text = self.session.call_tool("retrieve_spill", {"spillId": found[1]})
            self._ask(exchange(f"r{len(self.history)}", text, "retrieve_spill", spillId=found[1]))

    def compact(self):
        self.session.compact(self.history)

    def finish(self):
        self._ask([DONE])
        self.theirs.answer(self.plain, DONE)
        return self.session.projection()

    def assert_exact(self):
        figures = self.finish()
        assert figures["netTokens"] == self.theirs.tokens - self.ours.tokens
        assert figures["netMoney"] == pytest.approx(self.theirs.money - self.ours.money)
        return figures

    def _ask(self, step):
        billed = self.ours.answer(self.session.prepare(self.history), step[0])
        self.session.record_usage(billed if self.usage else None)
        self.history += step

    def _summarize(self, messages):
        reply = {"role": "assistant", "content": "The work so far."}
        return reply["content"], self.ours.answer(messages, reply, remember=False)


@pytest.fixture
def host(load):
    return load(profile="classic", prices=ANTHROPIC_PRICES)


@settings(max_examples=40)
@given(
    steps=st.lists(st.sampled_from([20, 3000, 9000, 20_000, "retrieve"]), max_size=8),
    usage=st.booleans(),
)
def test_net_figures_are_the_difference_of_two_bills(host, steps, usage):
    run = Comparison(host, usage)
    for step in steps:
        run.retrieve() if step == "retrieve" else run.work(step)
    run.assert_exact()


@pytest.mark.parametrize("keeps_prefix", [True, False])
def test_a_summary_and_the_cache_that_it_breaks_are_paid_for(host, keeps_prefix):
    run = Comparison(host, keeps_prefix=keeps_prefix)
    for _ in range(8):
        run.work(1100)
    run.compact()
    run.work(50)
    figures = run.assert_exact()
    assert figures["compactionCount"] == 1
    assert figures["netMoney"] < 0 < figures["compactedTokens"]


def test_cache_that_a_cut_lost_beyond_its_own_text_is_our_cost(host):
    run = Comparison(host, system=5000)
    for _ in range(8):
        run.work(1100)
    run.compact()
    run.ours.last = []
    run.assert_exact()


def test_a_cache_miss_with_no_cut_is_not_our_doing(host):
    run = Comparison(host)
    run.work(500)
    run.work(500)
    run.session.prepare(run.history)
    before = run.session.projection()["netMoney"]
    run.session.record_usage(Usage(uncached=600))
    own_tool = run.session.agent.count(json.dumps(run.session.tools))
    assert 0 < before - run.session.projection()["netMoney"] <= own_tool / 1e6


def test_a_retrieval_pays_for_the_system_prompt_that_only_usage_shows(host):
    run = Comparison(host, system=20_000)
    run.work(20_000)
    run.retrieve()
    figures = run.assert_exact()
    assert figures["netTokens"] < -10_000
    assert figures["retrievals"] == 1


def test_the_ratio_is_of_the_whole_bill(host):
    run = Comparison(host)
    for size in (20_000, 300, 9000):
        run.work(size)
    figures = run.finish()
    assert figures["baselineMoney"] == pytest.approx(run.theirs.money)
    assert figures["costRatio"] == pytest.approx(run.ours.money / run.theirs.money)


def test_the_counters_of_results_agree_with_the_markers(host):
    history = [user()]
    for number, size in enumerate((100, 9001, 20_003, 30_000)):
        history += exchange(f"c{number}", prose(number, size))
    session = host.session("s")
    marks = MARKER.findall(json.dumps(session.prepare(history)))
    original, saved = ([int(mark[at]) for mark in marks] for at in (2, 3))
    expected = {
        "originalChars": 9001 + 20_003 + 30_000,
        "retainedChars": sum(original) - sum(saved),
        "savedChars": sum(saved),
        "savedTokens": sum(each // 4 for each in saved),
        "compressedResults": 3,
        "spilledResults": 2,
    }
    assert session.projection().items() >= expected.items()


def test_a_forged_marker_and_a_logged_copy_count_for_nothing(host):
    reduced = host.session("first").post_execute(ToolResult(prose(1, 20_000), "bash"))
    assert MARKER.search(reduced)
    session = host.session("second")
    session.prepare([user(), *exchange("c1", reduced)])
    assert MARKER.search(session.dispatch_log(ToolResult(prose(2, 20_000), "bash", nested=True)))
    figures = session.projection()
    assert figures["compressedResults"] == figures["savedChars"] == 0
    assert figures["netTokens"] < 0


def test_a_compaction_lowers_the_context_but_not_the_hit_rate(host):
    run = Comparison(host)
    for _ in range(8):
        run.work(1100)
    before = run.finish()
    assert before["contextTokens"] == run.ours.preamble + sum(map(tokens, run.ours.last))
    reads, writes = before["cacheReadTokens"], before["cacheWriteTokens"]
    assert before["cacheHitRate"] == reads / (reads + writes)
    host.session(run.session.id).compact(run.history)  # With no summariser, so no more usage.
    after = run.session.projection()
    assert after["contextTokens"] < before["contextTokens"] / 2
    assert after["cacheHitRate"] == before["cacheHitRate"]


def test_a_request_counts_once_and_a_refused_one_not_at_all(host):
    history = [user(), *(m for n in range(8) for m in exchange(f"c{n}", prose(n, 1100)))]
    session = host.session("s")
    session.prepare(history)
    once = session.projection()
    session.prepare(history)
    assert session.projection() == once
    assert session.recover_overflow(history)
    after = session.projection()
    assert after["requests"] == 1
    assert after["promptTokens"] == after["contextTokens"] < once["promptTokens"]


def test_a_fork_does_not_claim_its_parents_reductions(host):
    history = [user(), *exchange("c1", prose(1, 20_000))]
    host.session("parent").prepare(history)
    fork = host.session("child", parent="parent", fork=True)
    assert MARKER.search(fork.prepare(history)[-1]["content"])
    assert fork.projection()["compressedResults"] == 0


def test_what_is_unknown_is_none_and_estimates_say_so(load):
    session = load().session("s")
    unknown = ("netMoney", "baselineMoney", "costRatio", "contextTokens", "cacheHitRate")
    assert [session.projection()[key] for key in unknown] == [None] * 5
    session.prepare([user()])
    assert (session.projection()["netMoney"], session.projection()["basis"]) == (None, "estimated")


def test_counts_with_a_tokenizer_are_measured(load, deepseek_tokenizer):
    session = load(tokenizer=deepseek_tokenizer).session("s")
    session.prepare([user()])
    assert session.projection()["basis"] == "measured"


def test_it_is_a_pure_fold_of_the_stored_log(host):
    run = Comparison(host)
    run.work(20_000)
    run.retrieve()
    figures = run.finish()
    [projection] = session_projections()
    initial = json.dumps(projection.initial)
    state = reduce(projection.apply, host.log.events(run.session.id), projection.initial)
    assert projection.view(state) == figures == host.projection_of(host.log.record(run.session.id))
    assert json.dumps(projection.initial) == initial


def test_the_manual_names_every_figure_and_its_example_runs(capsys):
    [example] = code_blocks("docs/savings.md", "python")
    scope = {}
    exec(example.replace("docs/samples", (ROOT / "docs/samples").as_posix()), scope)
    assert int(capsys.readouterr().out.split()[0]) > 0
    page = (ROOT / "docs/savings.md").read_text(encoding="utf-8")
    assert [key for key in scope["figures"] if f"`{key}`" not in page] == []


def test_a_hosts_own_pruning_is_not_charged_to_us(load):
    session = load({"id": "retrieval", "disabled": True}, prices=ANTHROPIC_PRICES).session("s")
    history = [user(), *(m for n in range(9) for m in exchange(f"c{n}", prose(n, 1100)))]
    session.prepare(history)
    session.record_usage(Usage(cache_write=2000))
    history[2] = history[2] | {"content": "[pruned]"}
    session.prepare(history)
    session.record_usage(Usage(cache_read=20, cache_write=1800))
    assert session.projection()["costRatio"] == 1


def test_a_branch_saves_on_its_prefix_only_what_reading_it_would_cost(load):
    host, log = load(prices=ANTHROPIC_PRICES), "worker handled a request\n" * 3000
    history = [user(prose(1, 9000)), *exchange("a", log), {"role": "assistant", "content": "Ok."}]
    host.session("parent").prepare(history[:-1])
    branch = host.session("branch", parent="parent", fork=True)
    branch.prepare([*history, user()])
    branch.record_usage(Usage(cache_read=branch.projection()["contextTokens"] - 9, cache_write=9))
    figures = branch.projection()
    assert figures["netMoney"] == pytest.approx(figures["netTokens"] * 0.1 / 1e6, rel=0.02)
