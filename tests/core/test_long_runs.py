"""Whole runs against a scripted model that can use only what its requests show."""

import json
import re

import pytest
from support import assert_paired, exchange, prose, read_back, user

from token_optimizer.values.messages import spill_id

PHRASE = "record alpha delta harbor vector lantern granite orbit signal archive verify sequence "


@pytest.mark.parametrize("summarize", [None, lambda messages: prose(len(messages), 3000)])
def test_two_thousand_calls_fit_a_small_window(load, summarize):
    session = load().session(
        "s", context_window=64_000, max_output_tokens=8000, summarize=summarize
    )
    first, history = "Migrate every module, and never touch the database.", []
    history.append(user(first))
    for number in range(2000):
        text = prose(number, 300_000 if number % 700 == 699 else 900)
        history += exchange(f"c{number}", text, "read", f"Step {number}.", path=f"{number}.md")
        request = session.prepare(history)
        assert session.surface.tokens() < 56_000 and first in request[0]["content"]
        if number % 100 == 99:
            assert_paired(request)
            assert sum(len(message["content"]) + 60 for message in request) / 5 < 56_000
    search = {"spillId": re.search(r"sha256:\w+", request[0]["content"])[0], "query": "Step 0."}
    found = session.call_tool("retrieve_spill", search)
    transcript = read_back(session, re.search(r"earlier transcript (\S+):", found)[1])
    assert spill_id(prose(0, 900))[:19] in transcript
    assert read_back(session, spill_id(prose(0, 900))) == prose(0, 900)


def evidence(files, chars):
    """One long line a file, with a label at the very start and another at the very end."""
    texts = [(f"{n} " + PHRASE * (chars // len(PHRASE) + 1))[:chars] for n in range(files)]
    texts[0] = f"PRIMARY=HYDRA-17 {texts[0]}"
    texts[-1] += " SECONDARY=ORBIT-42"
    return [*texts, "CHECKPOINT-ONE", "CHECKPOINT-TWO"]


def answer(session, files):
    """Read each file, then report the labels, searching the archive for any not in sight."""
    history = [user("Read the files in order, then report the primary and the secondary label.")]
    session.prepare(history)
    for number, text in enumerate(files):
        history += exchange(f"c{number}", text, "read", file_path=f"evidence-{number}.txt")
        shown = json.dumps(session.prepare(history))
    labels = []
    for label in ("PRIMARY", "SECONDARY"):
        for spill in dict.fromkeys(re.findall(r"sha256:\w+", shown)):
            if f"{label}=" not in shown:
                arguments = {"spillId": spill, "query": label}
                reply = session.call_tool("retrieve_spill", arguments)
                history += exchange(f"{label}{spill}", reply, "retrieve_spill", **arguments)
                shown = json.dumps(session.prepare(history))
        labels.append(re.search(rf"{label}=([\w-]+)", shown)[1])
    return labels


@pytest.mark.parametrize("profile", ["lean", "classic"])
def test_one_huge_result_costs_three_percent_at_most(load, profile):
    session = load(profile=profile).session("s", context_window=1_050_000)
    assert answer(session, evidence(1, 2_700_000)) == ["HYDRA-17", "ORBIT-42"]
    figures = session.projection()
    assert figures["promptTokens"] <= 0.03 * figures["baselinePromptTokens"]


def test_segmented_evidence_survives_a_summary_that_omits_it(load):
    host = load({"id": "result-policy", "disabled": True})
    session = host.session("s", context_window=160_000, summarize=lambda messages: "Read files.")
    assert answer(session, evidence(4, 170_000)) == ["HYDRA-17", "ORBIT-42"]
    assert session.projection()["compactionCount"] == session.projection()["retrievals"] == 1
