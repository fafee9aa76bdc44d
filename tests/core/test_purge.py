import json
import time

import pytest
from click.testing import CliRunner
from support import exchange, prose, read_back, user

from token_optimizer.cli import main
from token_optimizer.stores import archive
from token_optimizer.values.messages import spill_id


def history(name):
    return [user(), *exchange("c", f"SECRET-OF-{name} {prose(name, 20_000)}")]


def spill(name):
    return spill_id(history(name)[-1]["content"])


def on_disk(folder, name):
    files = (path for path in folder.rglob("*") if path.is_file())
    return any(f"SECRET-OF-{name}".encode() in path.read_bytes() for path in files)


def purge(*arguments):
    result = CliRunner().invoke(main, ["purge", "--json", *arguments])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def use(load):
    def use(name, config=None, **options):
        session = load(profile="classic", **config or {}).session(name, **options)
        session.prepare(history(name))
        return session

    return use


def test_a_purge_leaves_no_byte_of_a_session_in_any_store(use, tmp_path):
    use("one", {"archiveRoot": str(tmp_path / "elsewhere")})
    two = use("two")
    assert purge("one", "--dry-run")["sessions"] == ["one"] and on_disk(tmp_path, "one")
    assert purge("one")["bytes"] > 20_000
    assert not on_disk(tmp_path, "one") and read_back(two, spill("two"))


def test_what_a_surviving_fork_reads_stays_until_the_fork_goes(use, home):
    use("parent")
    use("child", parent="parent", fork=True)
    grandchild = use("grandchild", parent="child")
    assert purge("parent", "child")["sparedFolders"] == 2
    assert read_back(grandchild, spill("parent"))
    assert purge("grandchild")["archiveFolders"] == 3
    assert not on_disk(home, "")


def test_all_takes_other_hosts_archives_and_a_corrupt_log_but_nothing_else(use, load, home):
    with load(profile="classic") as host:
        host.session("ours").prepare(history("ours"))
    root = home / "token-optimizer-spill"
    archive.save(root, "typescript", None, ["SECRET-OF-theirs"])
    (bystander := root / "sessions" / "notes").mkdir()
    host.log.path.write_bytes(b"SECRET-OF-log" * 500)
    purge("--all")
    assert not on_disk(home, "") and bystander.exists()


@pytest.mark.parametrize("by_setting", [False, True])
def test_by_age(use, home, monkeypatch, by_setting):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now - 40 * 86_400)
    use("old")
    use("resumed")
    monkeypatch.setattr(time, "time", lambda: now)
    use("new")
    assert on_disk(home, "old")
    resumed = use("resumed", {"retentionDays": 30} if by_setting else {})
    resumed.prepare([*history("resumed"), user()])
    if not by_setting:
        assert purge("--older-than", "30")["sessions"] == ["old"]
    assert (
        not on_disk(home, "old") and on_disk(home, "new") and read_back(resumed, spill("resumed"))
    )


def test_retention_leaves_sessions_that_its_log_does_not_know(use, home, monkeypatch):
    archive.save(home / "token-optimizer-spill", "another home's", None, ["SECRET-OF-theirs"])
    later = time.time() + 40 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    use("new", {"retentionDays": 30})
    assert on_disk(home, "theirs")


def test_a_live_session_that_was_purged_archives_its_history_again(use):
    session = use("live")
    purge("--all")
    assert spill("live") in session.prepare(history("live"))[-1]["content"]
    assert read_back(session, spill("live"))


@pytest.mark.parametrize("arguments", [[], ["s", "--all"], ["unknown"]])
def test_purge_never_guesses(use, home, arguments):
    use("s")
    assert CliRunner().invoke(main, ["purge", *arguments]).exit_code in (1, 2)
    assert on_disk(home, "s")
