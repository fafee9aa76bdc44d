"""What the report tells the user to do."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from support import ROOT, exchange, prose, user

from token_optimizer import Host
from token_optimizer.replay.advice import Advice, Setup
from token_optimizer.replay.summary import Summary

SAMPLE = ROOT / "docs/samples/session.json"
SETUP = Setup("lean", Path("home"), ())


def advice(setup=SETUP, **saved):
    sessions = [
        {"format": name.replace("_", "-"), "baseline_bill": 10, "bill": 10 - amount}
        for name, amount in saved.items()
    ]
    return Advice({"profile": "lean", "sessions": sessions}, setup, is_sample=False)


@pytest.mark.parametrize(
    ("format", "command"),
    [
        ("claude_code", "token-optimizer run claude"),
        ("codex", "token-optimizer run codex"),
        ("opencode", "token-optimizer run opencode"),
        ("dsh", "token-optimizer dsh install --profile web"),
        ("pi", "token-optimizer proxy --port 8787"),
        ("gemini_cli", None),
    ],
)
def test_the_command_fits_the_agent(format, command):
    assert advice(**{format: 1}).command == command


def test_the_agent_that_saves_most_leads_and_one_that_loses_gets_no_command():
    given = advice(Setup("lean", Path(), [Path("my patch.yml")]), opencode=1, codex=2, pi=-1)
    assert shlex.split(given.command)[1:] == ["run", "--patch", "my patch.yml", "codex"]
    assert ["opencode" in remark and "proxy" not in remark for remark in given.remarks] == [True]


def test_the_best_profile_leads_with_the_setting_that_chooses_it(command, replay, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    report = replay(SAMPLE, "--profile", "all", profile="off")
    best, shown = report["best_profile"], command(SAMPLE, "--profile", "all", profile="off").stdout
    assert report["profile"] == "off" != best
    totals = report["profiles"][best]
    saved = totals["baseline_bill"] - totals["bill"]
    assert re.search(rf"Saving +≈ \${saved:.2f} .* under the profile {best}", shown)
    row = re.search(r"First change the profile from off, in .*: `(.*)`", shown)[1]
    assert Host.load([yaml.safe_load(row)]).settings["profile"] == best
    assert shown.index("To collect it") < shown.index("did nothing") < shown.index("New bill")


def test_a_steadier_profile_is_named_when_the_cheapest_mostly_loses(replay, save):
    save([user(), *exchange("c1", prose(1, 9000)), {"role": "assistant", "content": "Done."}])
    report = replay(save([user(), *exchange("c1", "ok")], "short.json").parent)
    common = {**report["totals"], "sessions": 5}
    cheapest = common | {"bill_ratio": 0.8, "dearer_sessions": 4, "dearer_by": 2}
    steady = common | {"bill_ratio": 0.9, "dearer_sessions": 1, "dearer_by": 0.5}
    report |= {"profile": "classic", "best_profile": "classic", "totals": cheapest}
    report["profiles"] = {"classic": cheapest, "lean": steady}
    assert list(Summary(report, SETUP, is_sample=False).findings())[1:] == [
        "The profile classic costs more in 4 of 5 sessions, by $2.00 in all.",
        "The profile lean is steadier: 10.0% less, and it costs more in 1 of 5 sessions, "
        "by $0.50 in all.",
    ]


def test_many_sessions_and_skipped_files_stay_a_short_report(command, save):
    for number in range(30):
        folder = save([user(str(number)), *exchange("c1", "ok")], f"{number}.json").parent
        (folder / f"broken{number}.json").write_text("{]")
    shown = command(folder).stdout
    assert "… 22 more" in shown and "Skipped 27 more" in shown
    assert len(shown.splitlines()) < 50
