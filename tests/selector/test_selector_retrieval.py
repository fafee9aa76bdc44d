"""`context_compression_retrieve`, forks, and the audit of a shared prefix."""

import hashlib
import json
import re

import pytest
from selector.building import (
    STUB,
    cleared,
    ref_in,
    shown,
    small_history,
    starting,
    step,
    steps,
    words,
    work,
)
from support import user

from token_optimizer import Usage
from token_optimizer.providers.prefix_audit import audit_prefix, prefix_fingerprint

TOOL = "context_compression_retrieve"
SEPARATOR = "\n--- original tool result ---\n"
LINES = words("a", 40_000)


@pytest.fixture
def host(host_for):
    return host_for("balanced", **small_history(trigger=500, reclaim=1, calls=0))


def aged(host, text):
    session = host.session("parent")
    request = session.prepare([user(), *step(("old", text)), *steps(1, 400)])
    return session, ref_in(shown(request)["old"])


@pytest.mark.parametrize(
    ("profile", "offered"), [("lean", False), ("classic", False), ("off", True), ("custom", True)]
)
def test_the_selectors_profiles_offer_the_tool(start, profile, offered):
    session = start(profile)
    assert session.handles("retrieve_spill")
    assert session.handles(TOOL) == offered


def test_lines_and_queries(host):
    session, ref = aged(host, LINES)
    heading, _, body = session.call_tool(TOOL, {"ref": ref}).partition(SEPARATOR)
    assert heading == f"source: {ref}\nRetrieved lines 1-200 of 4000."
    assert body.split("\n") == [f"{n}: {x}" for n, x in enumerate(LINES.split("\n")[:200], 1)]
    found = session.call_tool(TOOL, {"ref": ref, "query": "AW39000 ", "start_line": 4000})
    assert re.findall(r"(?m)^\d+", found) == ["3899", "3900", "3901", "3902", "3903"]
    assert "No match" in session.call_tool(TOOL, {"ref": ref, "query": "absent"})
    assert session.projection()["retrievals"] == 3


def test_every_line_of_a_long_original_is_reachable(host):
    session, ref = aged(host, LINES)
    lines = []
    while len(lines) < 4000:
        arguments = {"ref": ref, "start_line": len(lines) + 1, "max_lines": 1000}
        reply = session.call_tool(TOOL, arguments)
        assert len(reply) <= 50_000
        assert "startLine" not in reply
        lines += [row.partition(": ")[2] for row in reply.partition(SEPARATOR)[2].split("\n")]
    assert "\n".join(lines) == LINES


def test_all_of_one_long_line_is_reachable(host):
    original = LINES.replace("\n", " ") + "\ud83d"
    session, ref = aged(host, original)
    assert "Continue with offset=48000" in session.call_tool(TOOL, {"ref": ref})
    text = ""
    while len(text) < len(original):
        text += session.call_tool(TOOL, {"ref": ref, "offset": len(text)}).partition(SEPARATOR)[2]
    assert text == original


def test_a_spill_id_serves_as_a_ref(host):
    session = host.session("s")
    spill = re.search(r"sha256:\w+", session.prepare(work(1, 9000))[-1]["content"])[0]
    assert "c0w5000" in session.call_tool(TOOL, {"ref": spill, "query": "w5000"})


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"ref": None}, "ref is required"),
        ({"ref": 7}, "ref is required"),
        ({"ref": "session://parent/event/1"}, "names nothing"),
        ({"ref": "session://parent/event/../../x"}, "names nothing"),
        ({"ref": "\ud83d"}, "names nothing"),
        ({"start_line": 4001}, "the text has 4000 lines"),
        ({"start_line": "two"}, "start_line must be an integer"),
        ({"max_lines": 1001}, "from 1 to 1000"),
        ({"query": "x" * 257}, "at most 256"),
        ({"startLine": 2}, "start_line, max_lines"),
    ],
)
def test_a_mistake_comes_back_as_advice(host, changes, advice):
    session, ref = aged(host, LINES)
    reply = session.call_tool(TOOL, {"ref": ref, **changes})
    assert reply.startswith("Error: ")
    assert advice in reply


def test_a_damaged_archive_is_reported(host, home, audit):
    session, ref = aged(host, LINES)
    next(home.glob("**/artifacts/*")).write_text("other")
    assert "corrupt" in session.call_tool(TOOL, {"ref": ref})
    assert audit("failure", component="retrieval")


def test_a_ref_works_down_the_lineage_and_nowhere_else(host):
    parent, ref = aged(host, LINES)
    host.session("child", parent="parent", fork=True)
    grandchild = host.session("grandchild", parent="child", fork=True)
    assert "1: aw0" in grandchild.call_tool(TOOL, {"ref": ref})
    assert host.session("stranger").call_tool(TOOL, {"ref": ref}).startswith("Error")
    assert parent.call_tool(TOOL, {"ref": ref.replace("parent", "stranger")}).startswith("Error")


def envelope(**changes):
    empty = {"system": "s", "tools": [], "messages": []}
    return {"provider": "deepseek", "model": "deepseek-v4-flash", **empty, **changes}


def evidence(parent=None, child=None, **options):
    envelopes = parent or envelope(), child or envelope()
    return audit_prefix(*envelopes, parent_id="p", child_id="c", **options)


def test_a_forks_first_request_extends_its_parents_byte_for_byte(host_for, audit):
    parent, history = host_for("savings", **small_history()).session("p"), [user()]
    parallel = step(*((f"p{n}", 4000) for n in range(5)))
    for more in (step(("fresh", 9000)), steps(5, 1000), parallel, steps(1, 900, 5)):
        sent = parent.prepare(history := history + more)
    assert cleared(sent)
    assert starting(sent, STUB)

    fork = host_for("off").session("c", parent="p", fork=True)
    history = [*history, *steps(4, 1000, 6), user("Now try the other way.")]
    first = fork.prepare(history)
    assert json.dumps(first[: len(sent)]) == json.dumps(sent)
    assert audit(sessionId="c", reason="fork-prefix")
    assert fork.prepare(history) == first
    inherited = envelope(tools=fork.tools, messages=first[: len(sent)])
    assert evidence(envelope(tools=parent.tools, messages=sent), inherited)["eligible"]
    assert cleared(fork.prepare([*history, *steps(1, 10, 10)])) > cleared(sent)


def test_the_fingerprints_vector():
    expected = "4e07cfdd07681034c1cc2f833b2a1025f122e3c41674dc54187eea75b13a366d"
    assert prefix_fingerprint(envelope()) == expected
    assert prefix_fingerprint(envelope(temperature=1)) == expected


def test_the_fingerprint_sorts_keys_by_code_point_and_escapes_only_broken_text():
    text = (
        '{"auditVersion":"dsh-prefix-audit-v1","envelope":{"messages":[{"B":1,"a":2}],'
        '"model":"m","provider":"p","system":"压\\ud83d","tools":[]}}'
    )
    given = envelope(provider="p", model="m", system="压\ud83d", messages=[{"a": 2, "B": 1}])
    assert prefix_fingerprint(given) == hashlib.sha256(text.encode()).hexdigest()


def test_eligibility():
    assert evidence()["reason"] == "identical-fork-prefix"
    for options in ({"mode": "spawn"}, {"inherits": False}):
        assert evidence(**options)["reason"] == "spawn-does-not-inherit"
    record = evidence(envelope(tools=["a", "b"]), envelope(tools=["b", "a"]))
    assert (record["eligible"], record["reason"]) == (False, "stable-prefix-mismatch")
    assert record["estimatedSharedPrefixTokens"] == 0
    with pytest.raises(ValueError, match="lacks system"):
        prefix_fingerprint({"provider": "p", "model": "m"})


def deepseek(hit, miss, prompt):
    counts = {"prompt_cache_hit_tokens": hit, "prompt_cache_miss_tokens": miss}
    return {**counts, "prompt_tokens": prompt}


@pytest.mark.parametrize(
    ("usage", "counts", "status"),
    [
        (None, [None, None, None], "unconfirmed"),
        (deepseek(64, 6, 70), [64, 6, 70], "confirmed"),
        (deepseek(0, 70, 70), [0, 70, 70], "unconfirmed"),
        (deepseek(64, 7, 70), [64, 7, 70], "unconfirmed"),
        (deepseek(71, -1, 70), [71, None, 70], "unconfirmed"),
        (deepseek("secret", 6, 70), [None, 6, 70], "unconfirmed"),
        ({"input_tokens": 6, "cache_read_input_tokens": 64}, [64, 6, 70], "confirmed"),
        (Usage(uncached=6, cache_read=64), [64, 6, 70], "confirmed"),
    ],
)
def test_evidence_holds_only_its_twelve_fields(usage, counts, status):
    secret = envelope(system="secret", tools=["secret"], messages=[user("secret")])
    record = evidence(secret, secret, usage=usage)
    assert record.pop("estimatedSharedPrefixTokens") > 0
    assert record == {
        "auditVersion": "dsh-prefix-audit-v1",
        "fingerprint": prefix_fingerprint(secret),
        "parentSessionId": "p",
        "childSessionId": "c",
        "mode": "fork",
        "eligible": True,
        "reason": "identical-fork-prefix",
        **dict(
            zip(("cacheReadTokens", "cacheMissTokens", "observedPromptTokens"), counts, strict=True)
        ),
        "confirmationStatus": status,
    }
