import hashlib
import os
import stat
import subprocess
import sys

import pytest
from support import exchange, prose, read_back, user

from token_optimizer import ArchiveError, Host, ToolResult
from token_optimizer.errors import Unavailable
from token_optimizer.stores import archive
from token_optimizer.values.messages import spill_id

TEXT = prose(0, 20_000)
SPILL = spill_id(TEXT)


@pytest.fixture
def root(home):
    return home / "token-optimizer-spill"


@pytest.fixture
def host(load):
    return load(profile="classic")


def fetch(session, spill=SPILL):
    return session.call_tool("retrieve_spill", {"spillId": spill})


def test_layout(host, root):
    host.session("child", parent="père").post_execute(ToolResult(TEXT))
    host.session("père")
    folder = root / "sessions" / hashlib.sha256(b"child").hexdigest()
    assert (folder / "lineage.json").read_bytes() == '{"parentSessionId":"père"}'.encode()
    assert (archive.folder(root, "père") / "lineage.json").read_text() == '{"parentSessionId":null}'
    assert [path.name for path in (folder / "artifacts").iterdir()] == [f"{SPILL[7:]}.txt"]
    assert (folder / "artifacts" / f"{SPILL[7:]}.txt").read_bytes() == TEXT.encode()


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX")
def test_everything_is_owner_only_and_the_log_has_no_copy(host, home):
    before = os.umask(0)
    try:
        host.session("s").prepare([user(), *exchange("c", TEXT)])
    finally:
        os.umask(before)
    paths = [home, *home.rglob("*")]
    assert {"sessions.sqlite3-wal", "lineage.json"} <= {path.name for path in paths}
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    middle = TEXT[10_000:10_200].partition("\n")[2].partition("\n")[0].encode()
    assert [path.suffix for path in paths if path.is_file() and middle in path.read_bytes()] == [
        ".txt"
    ]


def test_only_descendants_may_read(load, host, tmp_path):
    host.session("grandparent")
    host.session("owner", parent="grandparent").post_execute(ToolResult(TEXT))
    host.session("child", parent="owner", fork=True)
    moved = load(archiveRoot=str(tmp_path / "elsewhere"))
    assert read_back(moved.session("grandchild", parent="child"), SPILL) == TEXT
    for name, parent in [("stranger", None), ("sibling", "grandparent"), ("grandparent", None)]:
        for spill in (SPILL, SPILL[:19]):
            reply = fetch(host.session(name, parent=parent), spill)
            assert "SPILL_ID is unavailable for this session lineage" in reply


def test_a_home_that_is_moved_takes_its_sessions_along(host, home, tmp_path):
    host.session("s").post_execute(ToolResult(TEXT))
    host.close()
    with Host.load(home=home.rename(tmp_path / "moved")) as moved:
        assert read_back(moved.session("s"), SPILL) == TEXT
        assert str(moved.home) in moved.agent_of(moved.log.record("s")).settings["archiveRoot"]
    assert not home.exists()


def test_a_child_that_outlives_the_log_keeps_its_parent(load, host):
    host.session("parent").post_execute(ToolResult(TEXT))
    host.session("child", parent="parent")
    host.log.destroy()
    child = load(profile="classic").session("child")
    assert (
        read_back(child, SPILL) == TEXT and len(child.post_execute(ToolResult(TEXT + "!"))) < 2000
    )


def test_a_session_cannot_change_its_parent(host):
    host.session("s")
    with pytest.raises(ValueError, match="parent"):
        host.session("s", parent="rich")


def test_lineage_has_a_limit_and_distinct_errors(root):
    def find(session):
        return archive.find(archive.lineage(root, session, None), SPILL)

    archive.save(root, "0", None, [TEXT])
    for number in range(1, 65):
        archive.write_lineage(root, str(number), str(number - 1))
    assert find("63").exists()
    with pytest.raises(Unavailable):
        find("64")
    archive.write_lineage(root, "a", "b")
    archive.write_lineage(root, "b", "a")
    with pytest.raises(ArchiveError, match="cycle"):
        find("a")
    for damage in ("{}", '{"parentSessionId":""}', '{"parentSessionId":3}', "[", "[]"):
        (archive.folder(root, "b") / "lineage.json").write_text(damage)
        with pytest.raises(ArchiveError, match="corrupt"):
            find("a")


@pytest.mark.parametrize("chars", [20_000, 2_000_000])
def test_a_corrupt_artifact_is_refused_until_the_tool_gives_it_again(host, root, chars):
    session, text = host.session("s"), "x" * chars
    session.post_execute(ToolResult(text))
    assert fetch(session, spill_id(text)).startswith("Retrieved")
    (path,) = root.rglob("*.txt")
    path.write_text("y" + text[1:])
    assert "does not match its SPILL_ID hash" in fetch(session, spill_id(text))
    assert spill_id(text) in session.post_execute(ToolResult(text, call_id="run again"))
    assert fetch(session, spill_id(text)).startswith("Retrieved")


def test_an_ambiguous_prefix_asks_for_more(host, root):
    session = host.session("s")
    session.post_execute(ToolResult(TEXT))
    assert fetch(session, SPILL[7:19]).startswith("Retrieved")
    next(root.rglob("artifacts")).joinpath(SPILL[7:19] + "0" * 52 + ".txt").touch()
    assert "ambiguous" in fetch(session, SPILL[:19])


def test_processes_may_save_one_id_at_once(root):
    script = (
        "import sys; from pathlib import Path; from token_optimizer.stores import archive\n"
        "print(flush=True); sys.stdin.read()\n"
        "for n in range(20): archive.save(Path(sys.argv[1]), 's', None, [str(n) * 99999])"
    )
    command = [sys.executable, "-c", script, str(root)]
    savers = [subprocess.Popen(command, stdin=-1, stdout=-1) for _ in range(4)]
    for saver in savers:
        saver.stdout.readline()
    for saver in savers:
        saver.stdin.close()
    assert [saver.wait() for saver in savers] == [0] * 4
    stored = {archive.read(path).text for path in next(root.rglob("artifacts")).iterdir()}
    assert stored == {str(n) * 99999 for n in range(20)}


def test_no_hard_links_are_needed(host, monkeypatch, root):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    session = host.session("s")
    assert session.post_execute(ToolResult(TEXT)) != TEXT
    assert read_back(session, SPILL) == TEXT
    assert not list(root.rglob("*.tmp"))
