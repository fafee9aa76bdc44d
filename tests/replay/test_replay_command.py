"""`token-optimizer replay`, as a user runs it."""

import gzip
import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import ROOT, SHARED, code_blocks, exchange, prose, user

from token_optimizer import hookimpl
from token_optimizer.cli import main
from token_optimizer.settings.keys import PROFILES

SESSION = [user(), *exchange("c1", prose(1, 9000)), {"role": "assistant", "content": "Done."}]


class RemoteArchive:
    provides = "archive"

    @hookimpl
    def archive_save(self):
        pytest.fail("replay wrote to the user's own archive")


def test_it_stores_nothing(replay, save, home, tmp_path):
    report = replay(save(SESSION), profile="classic", archiveRoot=str(tmp_path / "archive"))
    assert report["totals"]["prompt_ratio"] < 0.9
    assert not home.exists()
    assert not (tmp_path / "archive").exists()


def test_an_archive_of_the_users_own_is_left_alone_too(replay, save, monkeypatch):
    monkeypatch.setitem(sys.modules, "remote", sys.modules[__name__])
    own = {"insert": [{"id": "remote", "name": "remote:RemoteArchive"}]}
    report = replay(
        save(SESSION), profile="classic", rows=[{"id": "archive", "disabled": True}, own]
    )
    assert report["totals"]["prompt_ratio"] < 0.9


def test_retention_deletes_nothing(replay, save, load, home):
    host = load(profile="classic")
    host.session("old").prepare(SESSION)
    host.close()
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    replay(save(SESSION), retentionDays=1e-9)
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before


def test_the_profile_option_keeps_the_users_other_settings(replay, save):
    path = save(SESSION)
    assert replay(path, "--profile", "classic")["totals"]["prompt_ratio"] < 0.9
    assert replay(path, "--profile", "classic", keepTools=["bash"])["totals"]["prompt_ratio"] > 1


def test_all_profiles_are_compared_and_the_configured_one_leads(replay, save):
    path = save(SESSION)
    report = replay(path, "--profile", "all", profile="classic")
    assert set(report["profiles"]) == set(PROFILES)
    assert report["totals"] == report["profiles"]["classic"] != report["profiles"]["off"]
    assert report["profiles"]["lean"] == replay(path)["totals"]


def test_the_model_sets_the_prices_and_the_window(replay, save):
    path = save(SESSION, model="nobody-knows-it")
    unknown = replay(path, prices=None)
    assert unknown["totals"]["bill"] is None
    assert unknown["totals"]["bill_ratio"] > 0
    assert "No prices are known for nobody-knows-it" in " ".join(unknown["assumptions"])
    [known] = replay(path, "--model", "claude-haiku-4-5", prices=None)["sessions"]
    assert known["bill"] > 0
    assert known["context_window"] == 200_000


def test_a_folder_is_replayed_as_far_as_it_can_be(replay, save):
    folder = save(SESSION).parent
    lines = "".join(json.dumps(message) + "\n" for message in SESSION)
    (folder / "live.jsonl.gz").write_bytes(gzip.compress((lines + '{"role": "us').encode()))
    (folder / "broken.json").write_text("{]")
    (folder / "settings.json").write_text('{"theme": "dark"}')
    save([user()], "deeper/new.json")
    report = replay(folder, folder / "session.json")
    assert (report["totals"]["sessions"], report["totals"]["calls"]) == (2, 4)
    assert report["sessions"][0]["notes"] == ["left out an unfinished last line"]
    causes = ["not valid JSON", "has not replied yet", "not a log"]
    assert all(cause in line for cause, line in zip(causes, report["skipped"], strict=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "does not exist"),
        (["logs", "bad.json"], "bad.json: not valid JSON"),
        (["empty"], "found no session to replay"),
        (["logs", "--profile", "leen"], "'lean'"),
        (["logs", "--context-window", "0"], "--context-window"),
        (["logs", "--html", "nowhere/report.html"], "there is no folder"),
        (["logs", "--html", "logs/session.json"], "would overwrite a log"),
    ],
)
def test_mistakes_are_named(command, save, tmp_path, monkeypatch, arguments, message):
    save(SESSION)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.json").write_text("{]")
    result = command(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr


def test_names_from_a_log_cannot_drive_the_terminal(command, save, tmp_path, caplog):
    path = save(SESSION, model="[bold]\x1b[2J\ud800")
    result = command(path, "--profile", "all", "--html", tmp_path / "report.html")
    assert "[bold]␛[2J\ufffd" in result.stdout
    assert "\x1b" not in result.stdout
    assert caplog.messages and all(message.isprintable() for message in caplog.messages)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_the_json_stays_clean(save):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "token_optimizer", "replay", save(SESSION), "--json"]
    environment = {**os.environ, "TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Replaying" in shown.read(4096)
    assert json.loads(done.stdout)["totals"]["calls"] == 2


@pytest.mark.skipif(not (SHARED / "data/logs").exists(), reason="no logs in ../shared/data")
def test_real_logs_of_every_agent(replay):
    report = replay(SHARED / "data/logs", prices=None)
    assert len({each["format"] for each in report["sessions"]}) == 4
    assert report["skipped"] == []
    assert report["sessions"][0]["omitted_tokens"] > 10_000  # Claude Code logs no system prompt.


def test_the_manual(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/samples", tmp_path / "docs/samples")
    monkeypatch.chdir(tmp_path)
    [patch] = code_blocks("docs/replay.md", "yaml")
    (tmp_path / "mine.patch.yml").write_text(patch)
    for line in "".join(code_blocks("docs/replay.md", "sh")).splitlines():
        result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, result.output
    assert (tmp_path / "report.html").exists()
    report = json.loads(result.stdout)
    assert 60 <= report["totals"]["calls"] <= 100
    page = (ROOT / "docs/replay.md").read_text(encoding="utf-8")
    keys = [*report, *report["totals"], *report["sessions"][0]]
    assert [key for key in keys if f"`{key}`" not in page] == []
