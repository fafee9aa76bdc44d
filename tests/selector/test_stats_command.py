"""`token-optimizer stats`, and the totals that it shares with the dashboard."""

import json

import pytest
from click.testing import CliRunner
from selector.building import small_history, step, steps, work
from support import ANTHROPIC_PRICES, user

from token_optimizer import Usage
from token_optimizer.cli import main
from token_optimizer.measure.report import short_count, short_money


def stats(*arguments, code=0):
    result = CliRunner().invoke(main, ["stats", *arguments])
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.parametrize(
    ("count", "text"),
    [
        *((999, "999"), (1000, "1K"), (1250, "1.3K"), (99_949, "99.9K"), (99_950, "100K")),
        *((123_500, "124K"), (999_499, "999K"), (999_500, "1M"), (-1_540_000, "-1.5M")),
    ],
)
def test_short_counts(count, text):
    assert short_count(count) == text


def test_short_money():
    amounts = (None, 0, -0.00421, 1234.5)
    assert list(map(short_money, amounts)) == ["--", "$0.00", "-$0.0042", "$1,234.50"]


def test_an_empty_home_stays_empty(home):
    assert "No sessions yet" in stats()
    assert json.loads(stats("--json"))["totals"]["netTokens"] == 0
    assert "has no session 'x'" in stats("x", code=1)
    assert "needs a SESSION" in stats("--explain", code=2)
    assert not home.exists()


def test_totals_sessions_and_every_archive_root(start, load, tmp_path):
    root = tmp_path / "elsewhere"
    saving = start("savings", id="saving", prices=ANTHROPIC_PRICES, archiveRoot=str(root))
    saving.prepare(work(1, 9000))
    saving.record_usage(Usage(uncached=500, cache_read=1500))
    assert "(measured)" in stats().split("\n")[0]
    losing = load().session("losing")
    losing.prepare([user()])

    report = json.loads(stats("--json"))
    gain, loss = (each.projection()["netTokens"] for each in (saving, losing))
    assert [(s["id"], s["netTokens"]) for s in report["sessions"]] == [
        ("losing", loss),
        ("saving", gain),
    ]
    totals = report["totals"]
    assert (totals["netTokens"], totals["basis"]) == (gain + loss, "estimated")
    assert (totals["netMoney"], totals["unpricedSessions"]) == (saving.projection()["netMoney"], 1)
    assert totals["costRatio"] == pytest.approx(saving.projection()["costRatio"])
    disk = {each["path"]: each["bytes"] for each in report["disk"]}
    assert disk[str(root)] == sum(p.stat().st_size for p in root.rglob("*") if p.is_file())
    assert len(disk) == 3
    assert all(disk.values())

    assert loss < 0
    assert stats("losing").startswith(f"Net saved:       {loss} of ")
    assert "Context now:     2K / 1M (0.2%)" in stats("saving")
    assert "Cache hit rate:  75.0%" in stats("saving")
    assert "did you mean 'saving'" in stats("savng", code=1)


def test_explain_gives_a_reason_for_each_result_and_stage(start):
    session = start("adaptive", **small_history(trigger=5000))
    mixed = step(("big", 9000), ("tiny", 5), ("todo", 900, {"tool": "todo_write"}))
    session.prepare([user(), *mixed, *steps(3, 1000)])
    text = stats("s", "--explain")
    for words in (
        "1. bash, 9,000 tokens: reduced to ",
        "2. bash, 5 tokens: kept, as it is under smallResultChars (1,200 characters)",
        "3. todo_write, 900 tokens: kept, as its tool is in keepTools",
        "4. bash, 1,000 tokens: kept, as it is not above the Fresh trigger of 8,192",
        "history (old results): idle since request 1, as no usage was recorded",
        "summary (old results): due at 800,000 tokens, and the last prompt had ",
        "tail-trim (old results): off, as the profile has no such stage",
    ):
        assert words in text


def test_explain_follows_a_result_that_was_cut_later(start):
    start("balanced", **small_history()).prepare(work(5, 1000))
    explained = json.loads(stats("s", "--explain", "--json"))["explanation"]
    assert [each["later"] for each in explained["results"]] == [["cleared when old"]] * 3 + [[]] * 2
    assert "history (old results): 1 cut removed 2," in stats("s", "--explain")


def test_explain_names_the_missing_tokenizer_and_failures(load, home):
    home.mkdir()
    (home / "file").touch()
    load(profile="savings").session("inexact").prepare(work(1, 9000))
    assert "run `token-optimizer tokenizers download`" in stats("inexact", "--explain")
    load(profile="classic", archiveRoot=str(home / "file")).session("s").prepare(work(1, 9000))
    text = stats("s", "--explain")
    assert "kept, as a step failed" in text
    assert "\nFailures\n" in text


def test_explain_covers_the_default_profile(load, tmp_path):
    load().session("s").prepare(work(2, 1000))
    text = stats("s", "--explain")
    assert "kept, as it is source or a document that the agent asked to read" in text
    assert "ageing (old results): idle since request 1, as no result was both old" in text
    assert "summary (old results): off, as the window is unknown" in text
    (patch := tmp_path / "patch.yml").write_text(
        "- {id: dsh-token-optimizer, config: {compaction: false}}"
    )
    assert stats("s", "--explain", "--patch", str(patch)).count("off, as `compaction` is") == 2


def test_names_stay_text(start):
    name = "[bold]会话[/bold]"
    start("off", id=name).prepare([user(), *step(("c", 5, {"tool": "\x1b]0;x\x07\n\ud83d"}))])
    assert name in stats()
    assert r"1. \x1b]0;x\x07\n\ud83d, 5 tokens" in stats(name, "--explain")


def test_without_the_projection_it_says_so_and_still_explains(start, tmp_path):
    start("off").prepare(work(1, 5))
    (patch := tmp_path / "patch.yml").write_text("- {id: projection, disabled: true}")
    assert "'projection' is disabled" in stats("--patch", str(patch), code=1)
    assert "1. bash" in stats("s", "--explain", "--patch", str(patch))
