"""`prepare_request`: whole bodies, breakpoints, side requests and what usage teaches."""

import copy
import json

import pytest
from hosts import rules
from support import ANTHROPIC_PRICES, exchange, prose, user

from token_optimizer import Host, Usage
from token_optimizer.measure.models import traits_of

HOUR = {"type": "ephemeral", "ttl": "1h"}
CHEAP_REWRITES = ANTHROPIC_PRICES | {"cacheRead": 1, "longCacheWrite": 1.3}
TOOLS = [{"name": "bash", "input_schema": {"type": "object"}}]


def step(number, chars=6000, **more):
    use = {
        "type": "tool_use",
        "id": f"c{number}",
        "name": "bash",
        "input": {"cmd": f"job {number}"},
    }
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": prose(number, chars)}
    return [{"role": "assistant", "content": [use]}, user([result | more])]


def body(history, marker=HOUR, **fields):
    """As a coding agent sends it, with two markers in the system prompt and one at the end."""
    *before, last = history
    blocks = last["content"] if isinstance(last["content"], list) else [text(last["content"])]
    marked = last | {"content": [*blocks[:-1], blocks[-1] | {"cache_control": marker}]}
    system = [text(prose(n, 4000)) | {"cache_control": marker} for n in (-1, -2)]
    head = {"model": "claude-sonnet-5", "max_tokens": 900, "system": system, "tools": TOOLS}
    return head | {"messages": [*before, marked]} | fields


def text(words):
    return {"type": "text", "text": words}


def converse(session, steps, **fields):
    history = [user(prose(0, 3000))]
    for number in range(steps):
        history = [*history, *step(number)]
        yield history, session.prepare_request(body(history, **fields))


def marks(sent):
    return [at for at, each in enumerate(sent["messages"]) if "cache_control" in json.dumps(each)]


@pytest.mark.parametrize(
    ("format", "field"), [("chat", "messages"), ("anthropic", "messages"), ("responses", "input")]
)
def test_only_the_tool_is_added_and_the_given_body_is_untouched(load, format, field):
    given = {"model": "m", field: [user()], "unknown": {"kept": [1]}}
    before, session = copy.deepcopy(given), load().session("s", format=format)
    sent = session.prepare_request(given)
    assert given == before and sent == before | {"tools": session.tools}
    assert session.prepare_request(sent) == sent


def test_a_retrieval_tool_under_a_prefix_is_not_added_again(load):
    given = body([user()], tools=[{"name": "mcp__optimizer__retrieve_spill"}])
    assert load().session("s", format="anthropic").prepare_request(given) == given


@pytest.mark.parametrize("given", [[user()], {"input": []}, {"messages": "hi"}])
def test_a_wrong_body_is_named(load, given):
    with pytest.raises((TypeError, ValueError), match="body"):
        load().session("s").prepare_request(given)


def test_claude_is_asked_to_cache(load):
    given = {"model": "claude-sonnet-5", "messages": [user()]}
    sent = load().session("s", format="anthropic").prepare_request(given)
    assert sent["cache_control"] == {"type": "ephemeral"}


def test_each_cut_starts_right_after_a_breakpoint_that_was_held(load):
    session, last, cuts = load(prices=CHEAP_REWRITES).session("s", format="anthropic"), None, 0
    for _, sent in converse(session, 70):
        rules.check_anthropic(sent)
        assert json.dumps(sent).count('"ttl": "1h"') == json.dumps(sent).count("cache_control")
        plain = rules.without(
            [blocks for m in sent["messages"] for _, blocks in rules.turns([m])], "cache_control"
        )
        if last and plain[: len(last[0])] != last[0]:
            cuts, held = cuts + 1, last[1][0]
            assert plain[: held + 1] == last[0][: held + 1] and held in marks(sent)
        last = plain, marks(sent)
    assert cuts >= 2


def test_new_openai_models_get_their_own_kind_of_breakpoint(load):
    history = [user(prose(0, 9000)), *exchange("a", "ok"), *exchange("b", "ok")]
    for model, count in [("gpt-5.6", 1), ("gpt-5.5", 0)]:
        sent = load().session(model).prepare_request({"model": model, "messages": history})
        assert json.dumps(sent).count("prompt_cache_breakpoint") == count


@pytest.mark.parametrize("kind", ["title", "question", "compaction", "told"])
def test_a_side_request_reuses_the_cuts_and_disturbs_nothing(load, kind):
    host = load(prices=CHEAP_REWRITES)
    quiet, asked = (host.session(name, format="anthropic") for name in ("quiet", "asked"))
    for (history, expected), (_, sent) in zip(
        converse(quiet, 45), converse(asked, 45), strict=True
    ):
        assert sent == expected
        aside = body(history)
        aside["messages"] = [*aside["messages"], user("Sum up.")]
        if kind == "title":
            aside = {"model": "claude-haiku-4-5", "messages": [user("Name this chat.")]}
        elif kind != "question":
            aside = body([*history, user("Sum up.")], compaction=kind == "compaction")
        answer = asked.prepare_request(aside, side=True if kind == "told" else None)
        assert len(answer["messages"]) == (1 if kind == "title" else len(sent["messages"]) + 1)
    assert asked.projection() == quiet.projection() and quiet.projection()["cuts"]


def test_the_scale_is_learned_from_growth_and_not_from_a_fixed_part(load):
    session = load(ageing=False).session("s", format="anthropic")
    for number, _ in enumerate(converse(session, 30)):
        session.record_usage(Usage(cache_write=50_000 + 3200 * number))
    assert session.surface.tokens(len(session.surface) - 2) == pytest.approx(3200, rel=0.1)


def test_hidden_thinking_and_documents_count_on_their_node_and_deferred_tools_nowhere(load):
    def tokens(*blocks, **fields):
        session = host.session(str(len(host.log.records())), format="anthropic")
        history = [user(), {"role": "assistant", "content": [*blocks, text("Yes.")]}, user()]
        session.prepare_request(body(history, **fields))
        return session.surface[1].tokens, session.projection()["contextTokens"]

    host = load()
    node, whole = tokens()
    thinking = {"type": "thinking", "thinking": "", "signature": "x" * 10_000}
    assert tokens(thinking) == (node + 2700, whole + 2700)
    document = {"type": "document", "source": {"type": "text", "data": prose(1, 8000)}}
    assert tokens(document)[0] > 1500
    deferred = [
        {"name": f"t{n}", "description": prose(n, 900), "defer_loading": True} for n in range(99)
    ]
    assert tokens(tools=TOOLS + deferred) == (node, whole)


def test_only_the_last_pass_of_a_server_tool_is_the_context(load):
    session = load().session("s", format="anthropic")
    session.prepare_request(body([user()]))
    passes = [
        {"type": "message", "input_tokens": n, "output_tokens": 1} for n in (2500, 2600, 2700)
    ]
    session.record_usage({"input_tokens": 7800, "output_tokens": 3, "iterations": passes})
    figures = session.projection()
    assert (figures["contextTokens"], figures["uncachedInputTokens"]) == (2700, 7800)


def test_a_provider_that_caches_nothing_is_noticed(load, caplog):
    session = load().session("s", format="anthropic")
    for _ in converse(session, 40):
        session.record_usage(Usage(session.projection()["contextTokens"]))
    assert "no cached tokens" in caplog.text
    assert session.projection()["cuts"] > 3, "no cut costs anything there"


def test_a_running_call_and_the_providers_own_summary_stay(load):
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "Notes."}]}
    history = [user(), summary, user(), *step(1), *step(2), *step(3, status="running"), *step(4)]
    sent = load().session("s", format="anthropic").compact(history)
    assert sent[:2] == history[:2] and sent[-4:] == history[-4:] and len(sent) < len(history)


def test_a_baseline_is_no_larger_than_a_usual_window(load):
    session = load().session("s")
    session.prepare([user(), *exchange("a", "worker handled a request\n" * 100_000)])
    assert session.projection()["netTokens"] < 200_000


def test_the_clock_decides_whether_the_cache_has_lapsed():
    def cost(pause):
        now = [0]
        with Host.load(clock=lambda: now[0]) as host:
            session = host.session(str(pause), format="anthropic")
            for _ in converse(session, 5, marker={"type": "ephemeral"}):
                now[0] += pause
            return session.projection()["baselineMoney"]

    assert cost(10) == cost(290) < cost(310) / 2


@pytest.mark.parametrize(
    ("model", "reasoning", "cache"),
    [
        ("claude-opus-5", "free", "anthropic"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "free", "anthropic"),
        ("anthropic/claude-opus-5.5", "bound", "anthropic"),
        ("claude-fable-5-1", "bound", "anthropic"),
        ("claude-opus-9", "bound", "anthropic"),
        ("gpt-5.3-codex", "free", "prefix"),
        ("gpt-5.6", "bound", "openai"),
        ("gpt-5.10", "bound", "openai"),
        ("moonshotai/Kimi-K2", "required", "prefix"),
        ("unheard-of", "bound", "prefix"),
    ],
)
def test_the_table_of_models_is_cautious_about_what_it_does_not_list(model, reasoning, cache):
    assert (traits_of(model).reasoning, traits_of(model).cache) == (reasoning, cache)


def test_a_setting_overrides_the_table(load):
    host = load(models={"my-*": {"reasoning": "free", "cacheSeconds": 60}})
    traits = host.session("s", model="my-model").agent.traits
    assert (traits.reasoning, traits.cache_seconds) == ("free", 60)
