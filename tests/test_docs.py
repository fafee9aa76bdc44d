"""The examples of the core pages run. Each other page's examples run beside its feature's tests."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import ROOT, code_blocks, exchange, prose, user

from token_optimizer import Host
from token_optimizer.cli import main
from token_optimizer.settings.keys import KEYS

PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
)


def run(code, cwd):
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_complete_loop_finds_a_line_in_the_middle(tmp_path):
    (loop,) = code_blocks("docs/library.md", "python")
    report = "print(json.dumps([len(each['content'] or '') for each in (messages[2], request[2])]))"
    answer, sizes = run(
        loop + report + "\nassert 'Found 1 match' in request[4]['content']", tmp_path
    ).splitlines()
    original, shown = json.loads(sizes)
    assert answer == f"Account {40001 * 7919 % 100_000:05}."
    assert original == 2_700_000 and shown < 30_000


@pytest.mark.parametrize(
    ("page", "added", "expected"),
    [
        ("README.md", "print(request == messages, tools)", "True .*retrieve_spill"),
        ("README.zh.md", "print(request == messages, tools)", "True .*retrieve_spill"),
        ("docs/compaction.md", "", "ask before deleting.*Checked files"),
        ("docs/plugins.md", "", "2500: step done"),
    ],
)
def test_python_examples(tmp_path, page, added, expected):
    assert re.search(expected, run(code_blocks(page, "python")[-1] + added, tmp_path), re.DOTALL)


def test_the_example_plugin(tmp_path, home, monkeypatch):
    (tmp_path / "redact.py").write_text(code_blocks("docs/plugins.md", "python")[0])
    (patch := tmp_path / "patch.yml").write_text(code_blocks("docs/plugins.md", "yaml")[0])
    monkeypatch.syspath_prepend(tmp_path)
    key = "sk-" + "k" * 30
    with Host.load([patch]) as host:
        session, history = (
            host.session("s"),
            [user(), *exchange("c", f"KEY={key}\n" * 900 + prose(1, 6000))],
        )
        assert session.prepare(history)[2]["content"].startswith("KEY=[redacted] [+898 similar]")
        assert len(session.compact([*history, *exchange("d", "ok")])) == 3
    assert not any(key.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize("page", ["docs/configuration.md", "docs/profiles.md"])
def test_patches_load_and_change_something(tmp_path, page):
    for block in (blocks := code_blocks(page, "yaml")):
        (patch := tmp_path / "patch.yml").write_text(block)
        assert dict(Host.load([patch]).settings) != dict(Host.load().settings)
    assert blocks


@pytest.mark.parametrize(
    "page", ["README.md", "README.zh.md", "docs/command.md", "docs/storage.md"]
)
def test_commands(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [
        shlex.split(line, comments=True) for line in "".join(code_blocks(page, "sh")).splitlines()
    ]
    commands = [words[1:] for words in lines if words[0] in ("scripts/run", "token-optimizer")]
    for words in commands:
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0 and result.stdout, words
    assert commands


def test_every_setting_is_documented():
    pages = "".join(
        (ROOT / "docs" / name).read_text("utf-8") for name in ("configuration.md", "selector.md")
    )
    assert [key for key in KEYS if not re.search(rf"`{key}\b", pages)] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = (ROOT / page).read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
