"""Stores that a plugin brings, and local ones that are full or damaged."""

import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from stores.work import dead, history, ids_in, step
from support import ROOT, require

from token_optimizer import ArchiveError, ConfigError, hookimpl
from token_optimizer.cli import main
from token_optimizer.errors import Unavailable
from token_optimizer.plugins import archive
from token_optimizer.stores.archive import FileArchive
from token_optimizer.stores.sqlite import SqliteLog
from token_optimizer.values import Artifact
from token_optimizer.values.messages import spill_id

FULL_DISK = """
import subprocess, sys
from stores.work import PRICES, history, step
from token_optimizer import Host

home = sys.argv[1]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "disk", home], check=True)
patch = [{"id": "dsh-token-optimizer", "config": {"prices": PRICES}}]
with Host.load([patch], home) as host:
    sent = [step(host, "s", n) for n in range(1, 40)][-1]
subprocess.run(["cp", "/dev/zero", home + "/filler"], capture_output=True)
with Host.load([patch], home) as host:
    print(step(host, "s", 39) == sent != history("s", 39), host.purge(ids=["s"]).sessions)
    print(host.log.records(), step(host, "t", 1) != history("t", 1))
"""


class Notebook:
    """An archive with the two hooks and nothing else."""

    provides = "archive"
    texts = {}  # noqa: RUF012

    @hookimpl
    def archive_save(self, texts):
        self.texts.update({spill_id(text): text for text in texts})
        return list(map(spill_id, texts))

    @hookimpl
    def archive_load(self, spill_id):
        for id in (id for id in self.texts if id.startswith(spill_id)):
            return Artifact(id, self.texts[id])
        raise Unavailable("no such text")


class Elsewhere(archive.Archive):
    def __init__(self, context):
        self.store = FileArchive(context.settings)


class OwnLog:
    provides = "sessionLog"
    store = SqliteLog()


class NoLog:
    provides = "sessionLog"


def replacing(row, name):
    sys.modules["own_stores"] = sys.modules[__name__]
    return [
        {"id": row, "disabled": True},
        {"insert": [{"id": "own", "name": f"own_stores:{name}"}]},
    ]


def test_a_plugins_log_is_used_or_refused(load, home):
    step(load(*replacing("session-log", "OwnLog")), "s", 1)
    assert OwnLog.store.record("s").seq > 2 and not list(home.rglob("*.sqlite3"))
    with pytest.raises(ConfigError, match="row 'own' provides `sessionLog`"):
        load(*replacing("session-log", "NoLog"))


def test_an_archive_that_cannot_delete_stops_a_purge_and_still_heals(load, tmp_path):
    rows = replacing("archive", "Notebook")
    sent = step(host := load(*rows), "s", 1)
    (patch := tmp_path / "patch.yml").write_text(str(rows).replace("True", "true"))
    assert "[77]" in CliRunner().invoke(main, ["retrieve", *ids_in(sent), "--patch", patch]).output
    with pytest.raises(ArchiveError, match="nothing was purged"):
        host.purge(ids=["s"])
    Notebook.texts.clear()
    host = load(*rows)
    assert step(host, "s", 1) == sent and dead(host.session("s"), sent) == []


def test_a_plugins_archive_is_purged(load, home):
    step(host := load(*replacing("archive", "Elsewhere")), "s", 1)
    assert host.purge(ids=["s"]).archives == 1 and not list(home.rglob("*.txt"))


def test_one_file_that_goes_missing_is_noticed_by_the_next_request(load, home):
    sent = step(host := load(), "s", 4)
    next(home.rglob("*.txt")).unlink()
    assert step(host, "s", 4) == sent and dead(host.session("s"), sent) == []


def test_a_full_disk_keeps_the_cuts_and_can_be_purged(tmp_path):
    isolated = ["unshare", "-Urm"]
    can = shutil.which("unshare") and subprocess.run([*isolated, "true"]).returncode == 0
    require(can, "a small disk needs a mount namespace")
    command = [*isolated, sys.executable, "-c", FULL_DISK, tmp_path]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.stdout == "True ['s']\n[] True\n", done.stderr


@pytest.mark.parametrize("key", [b'"needs"', b'"cache"', b'"learned"', b'"settings"', b'"key"'])
def test_a_damaged_event_costs_no_request(load, caplog, key):
    with load() as host:
        step(host, "s", 1)
    host.log.path.write_bytes(host.log.path.read_bytes().replace(key, key.swapcase()))
    assert step(load(), "s", 4)[-1] == history("s", 4)[-1] and caplog.messages


def test_a_listener_that_raises_silences_no_other(load):
    class Listener:
        def __init__(self, raises):
            self.raises, self.seen = raises, []

        @hookimpl
        def session_event(self, event):
            self.seen.append(event.seq)
            if self.raises:
                raise RuntimeError

    host, listeners = load(), [Listener(each) for each in (False, True, True, False)]
    for each in listeners:
        host.context.register(each)
    step(host, "s", 1)
    seen = listeners[0].seen
    assert len(set(seen)) == len(seen) > 3 and all(each.seen == seen for each in listeners)
