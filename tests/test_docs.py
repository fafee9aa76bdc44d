"""The examples of the core pages run. Each other page's examples run beside its feature's tests."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from collections import Counter

import pytest
from click.testing import CliRunner
from proxy.bench import COMMAND, Proxy, Upstream, body
from stand_ins import new_user
from support import ROOT, code_blocks, exchange, prose, user

from token_optimizer import Host
from token_optimizer.cli import main
from token_optimizer.reducers.signs import without_numbers
from token_optimizer.settings.keys import KEYS

PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
)

READMES = ["README.md", "README.zh.md"]
FRAMEWORKS = [f"docs/hosts/{name}.md" for name in ("pydantic-ai", "langchain", "openai-agents")]
# For each test: the language of the blocks that it runs, and how many of them each page has.
CLAIMS = {
    "test_the_complete_loop_finds_a_line_in_the_middle": {"python": {"docs/library.md": 1}},
    "test_python_examples": {
        "python": dict.fromkeys([*READMES, "docs/compaction.md", "docs/plugins.md"], 1)
    },
    "test_the_example_plugin": {kind: {"docs/plugins.md": 1} for kind in ("python", "yaml")},
    "test_the_example_entry_point": {"toml": {"docs/plugins.md": 1}},
    "test_patches_load_and_change_something": {
        "yaml": {
            "README.zh.md": 1,
            "docs/configuration.md": 3,
            "docs/models.md": 1,
            "docs/profiles.md": 1,
        }
    },
    "test_commands": {"sh": {"docs/command.md": 1, "docs/storage.md": 1}},
    "test_the_first_commands": {"sh": dict.fromkeys(READMES, 1)},
    "test_each_coding_agent_runs": {"sh": {"docs/hosts/coding-agents.md": 1}},
    "test_the_proxy_starts": {"sh": {"docs/proxy.md": 1}},
    "test_a_framework_installs": {"sh": dict.fromkeys(FRAMEWORKS, 1)},
    "test_the_commands_copy_a_home_into_the_database": {"sh": {"docs/deploying.md": 1}},
    "test_the_program_prints_what_its_comments_say": {"python": {"docs/deploying.md": 1}},
    "test_the_example_runs": {
        "python": dict.fromkeys([*FRAMEWORKS, "docs/hosts/anthropic.md"], 1)
        | {"docs/hosts/openai.md": 2}
    },
    "test_the_examples_install_and_configure_a_headless_agent": {
        kind: {"docs/hosts/dsh.md": 1} for kind in ("sh", "yaml")
    },
    "test_the_panel_shows_the_figures_and_settings_reach_new_sessions_only": {
        "yaml": {"docs/hosts/dsh.md": 1}
    },
    "test_example": {"console": {"docs/reducers.md": 8}},
    "test_the_example_reducer": {"python": {"docs/reducers.md": 1}},
    "test_the_patches_load_and_the_custom_one_shows_the_defaults": {
        "yaml": {"docs/selector.md": 2}
    },
    "test_the_commands_and_their_output": {"sh": {"docs/audit.md": 1}},
    "test_the_programs": {"python": {"docs/audit.md": 2}},
    "test_the_manuals_code_runs": {"python": {"docs/measurement.md": 2}},
    "test_the_manuals_patches_load": {"yaml": {"docs/measurement.md": 1}},
    "test_the_manual_names_every_figure_and_its_example_runs": {"python": {"docs/savings.md": 1}},
    "test_the_manual": {"sh": {"docs/replay.md": 2}, "yaml": {"docs/replay.md": 1}},
}


def test_a_test_claims_every_example():
    """After adding a block that is not `text`, run it in a test and count it in CLAIMS."""
    shown, claimed = Counter(), Counter()
    for page in PAGES:
        fences = re.findall(r"(?m)^ *(?:```|~~~)(.*)", (ROOT / page).read_text("utf-8"))
        shown.update((page, language) for language in fences[::2] if language != "text")
    for languages in CLAIMS.values():
        for language, pages in languages.items():
            claimed.update({(page, language): count for page, count in pages.items()})
    assert dict(shown) == dict(claimed)
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in CLAIMS if f"def {name}(" not in tests] == []


def shell_lines(page):
    lines = "".join(code_blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True) for line in lines]


def assert_installs(words):
    """pip resolves the line against this environment, which has every extra."""
    assert words[:2] == ["pip", "install"]
    offline = ["--dry-run", "--no-index", "--no-build-isolation"]
    done = subprocess.run(
        [sys.executable, "-m", *words, *offline], cwd=ROOT, capture_output=True, text=True
    )
    assert "Would install token-optimizer" in done.stdout, done.stderr
    assert "does not provide the extra" not in done.stderr


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def shell(tmp_path, upstream):
    """Runs a command of ours as a new user would, with stand-ins for the agents."""
    environment = new_user(tmp_path / "user", upstream)

    def shell(program, *words):
        assert program == "token-optimizer"
        done = subprocess.run(
            [*COMMAND, *words], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stderr
        return done

    return shell


def test_the_first_commands(shell, upstream):
    english, chinese = map(shell_lines, READMES)
    assert english == chinese
    install, replay, run_claude = english
    assert_installs(install)
    report = shell(*replay)
    assert "this is the sample" in report.stderr and "$" in report.stdout
    assert "saved about" in shell(*run_claude).stderr
    assert [seen.is_reduced for seen in upstream.seen] == [True]


def test_each_coding_agent_runs(shell, upstream):
    page = "docs/hosts/coding-agents.md"
    (last_line,) = code_blocks(page, "text")
    for words in shell_lines(page):
        done = shell(*words)
        assert set(words[3:]) <= set(json.loads(done.stdout))
        assert without_numbers(done.stderr) == without_numbers(last_line).replace("calls", "call")
    assert [seen.is_reduced for seen in upstream.seen] == [True] * 3


def test_the_proxy_starts(upstream):
    ((*command, port),) = shell_lines("docs/proxy.md")
    assert command == ["token-optimizer", "proxy", "--port"] and port.isdigit()
    proxy = Proxy("--upstream", upstream.url)  # That command, on a free port.
    try:
        assert proxy.ask(body()).status == proxy.ask(body(tool=None), session="two").status == 200
    finally:
        proxy.stop()
    assert [seen.is_reduced for seen in upstream.seen] == [True, False]


@pytest.mark.parametrize("page", FRAMEWORKS)
def test_a_framework_installs(page):
    (install,) = shell_lines(page)
    assert_installs(install)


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


def test_the_example_entry_point(tmp_path):
    (tmp_path / "redact.py").write_text(code_blocks("docs/plugins.md", "python")[0])
    declared = tomllib.loads(code_blocks("docs/plugins.md", "toml")[0])["project"]["entry-points"]
    ((group, points),) = declared.items()
    (package := tmp_path / "redact-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: redact\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (package / "entry_points.txt").write_text("\n".join(lines))
    program = (
        "from token_optimizer import Host, ToolResult\n"
        "print(Host.load().session('s').post_execute(ToolResult('KEY=sk-' + 'k' * 30, 'bash')))"
    )
    assert run(program, tmp_path) == "KEY=[redacted]\n"


@pytest.mark.parametrize("page", CLAIMS["test_patches_load_and_change_something"]["yaml"])
def test_patches_load_and_change_something(tmp_path, page):
    for block in (blocks := code_blocks(page, "yaml")):
        (patch := tmp_path / "patch.yml").write_text(block)
        assert dict(Host.load([patch]).settings) != dict(Host.load().settings)
    assert blocks


@pytest.mark.parametrize("page", CLAIMS["test_commands"]["sh"])
def test_commands(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for program, *words in shell_lines(page):
        result = CliRunner().invoke(main, words)
        assert program == "token-optimizer" and result.exit_code == 0 and result.stdout, words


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
