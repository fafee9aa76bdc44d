import re
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import exchange, read_back, user

from token_optimizer import Decision, ToolResult, hookimpl
from token_optimizer.reducers.classic import normalise, preview
from token_optimizer.values.messages import spill_id
from token_optimizer.values.surface import Surface

BIG = "a" * 20_000


@pytest.fixture
def host(load):
    return load(profile="classic")


@pytest.fixture
def session(host):
    return host.session("s")


def saved(text):
    return int(re.search(r"; saved=(\d+)\] Content[^\n]*\Z", text)[1])


@pytest.mark.parametrize(
    ("size", "length"),
    [(1199, 1199), (5000, 5000), (5439, 5439), (6000, 5441), (11999, 5444), (12000, 1325)],
)
def test_sizes(session, size, length):
    assert len(session.post_execute(ToolResult("a" * size))) == length


def test_the_exact_replacement(session):
    spill = "sha256:cc17faaad36649c4603dda4d8ff97cb149722af0bcac0746305a2134ad2d0b97"
    assert session.post_execute(ToolResult(BIG)) == (
        f"{'a' * 500}\n\n[... 19000 chars omitted ...]\n\n{'a' * 500}\n\n"
        f"[SPILL_ID: {spill}; mode=large; original=20000; saved=18675] Content was trimmed, "
        f'not lost. Retrieve the complete original with retrieve_spill(spillId="{spill}").'
    )


@given(st.integers(5440, 120_000))
@example(5440)
@example(5449)
@example(5540)
@example(6442)
@example(101_327)
def test_saved_is_true_at_every_length(session, size):
    shown = session.post_execute(ToolResult("a" * size))
    assert saved(shown) == size - len(shown) > 0


@given(
    st.lists(
        st.sampled_from(["ab", "\r\n", "\x1b[31m", " \n", "\ud83d", "\ude00", "界"]), min_size=1
    ),
    st.integers(1, 9000),
)
def test_a_replacement_is_shorter_and_paging_rebuilds_the_original(session, pieces, times):
    text = ("".join(pieces) * times)[:40_000]
    if (shown := session.post_execute(ToolResult(text))) != text:
        assert saved(shown) == len(text) - len(shown) > 0
        assert read_back(session, spill_id(text)) == text


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("\x1b]0;title\x07a\x1b]8;;url\x1b\\b\x1b[1;31mc\x1b(Bd\x9b0me", "abcde"),
        ("\x1b]never closed \x1b[0m", "\x1b]never closed"),
        ("a \t\r\nb\rc", "a\nb\nc"),
        ("\n\n a\n \n\t\n\nb\n\n", "\n a\n\nb\n"),
        ("x\nx\ny\ny\ny \nz", "x\nx\ny\n[line repeated x3]\nz"),
    ],
)
def test_normalising(text, normal):
    assert normalise(text) == normal


def test_previews():
    assert preview("abcdefgh", 3) == "ab\n\n[... 5 chars omitted ...]\n\nh"
    assert preview("abcdefgh", 1) == "a\n\n[... 7 chars omitted ...]\n\n"
    assert preview("abcdefgh", 0) == "[... 8 chars omitted ...]"


@pytest.mark.parametrize(
    "fields",
    [
        {"is_error": True},
        {"nested": True},
        {"has_media": True},
        {"tool": "retrieve_spill"},
        {"tool": "AskUserQuestion"},
    ],
)
def test_results_that_pass_through(session, home, fields):
    assert session.post_execute(ToolResult(BIG, **fields)) == BIG
    assert not list(home.rglob("*.txt"))


@pytest.mark.parametrize(
    "downstream", [Decision("block", "no"), Decision(content="b" * 20_000), Decision(value=[1])]
)
def test_a_downstream_decision_stands(host, session, downstream):
    assert replace(decide(host, session.agent, downstream), reason="") == downstream


def test_additional_contexts_are_kept_and_a_call_without_a_session_is_left(host, session):
    downstream = Decision(additional_contexts=("note",))
    decision = decide(host, session.agent, downstream)
    assert (decision.additional_contexts, decision.spill) == (("note",), spill_id(BIG))
    assert decide(host, None, None) == downstream


def decide(host, agent, downstream):
    class Listener:
        @hookimpl
        def tools_post_execute(self):
            return downstream

    host.context.register(Listener())
    return host.hook.tools_post_execute(agent=agent, result=ToolResult(BIG), surface=Surface())


def test_the_logged_copy_of_a_programs_result_is_reduced_even_if_it_is_an_error(session):
    logged = session.dispatch_log(ToolResult(BIG, "read", is_error=True, nested=True))
    assert saved(logged) == len(BIG) - len(logged)
    assert read_back(session, spill_id(BIG)) == BIG
    assert session.dispatch_log(ToolResult(BIG, "retrieve_spill")) == BIG
    assert session.projection()["compressedResults"] == 0


def test_the_mirror_comes_after_the_archive_and_may_fail(host, session, home):
    calls = []

    class Store:
        @hookimpl
        def spill_store_save(self, owner, source, suggested_name, content):
            calls.append((owner, source, suggested_name, content, len(list(home.rglob("*.txt")))))
            raise RuntimeError

    host.context.register(Store())
    assert len(session.post_execute(ToolResult(BIG, "read", call_id="c1"))) == 1325
    session.dispatch_log(ToolResult(BIG, "read", call_id="c2"))
    source = {"kind": "tool", "toolName": "read", "callId": "c1", "label": "result"}
    assert calls[0] == ({"sessionId": "s"}, source, "read.txt", BIG, 1)
    assert calls[1][1:3] == (source | {"callId": "c2", "label": "dispatch"}, "read-dispatch.txt")


def test_another_sessions_reduced_result_is_not_reduced_again(load):
    host = load(profile="classic", previewChars=9000)
    once = host.session("one").prepare([user(), *exchange("c", BIG)])
    assert host.session("two").prepare(once) == once


@pytest.mark.parametrize("profile", ["classic", "lean"])
def test_a_cut_never_splits_an_emoji(load, profile):
    shown = load(profile=profile).session("s").post_execute(ToolResult("a" + "🧠" * 60_000))
    assert len(shown.encode("utf-8")) < 100_000
