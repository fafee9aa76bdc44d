"""The examples of docs/selector.md and docs/audit.md."""

import logging
import shlex

import pytest
from click.testing import CliRunner
from selector.building import shown, small_history, step, steps
from support import ROOT, code_blocks, user

from token_optimizer import Host
from token_optimizer.cli import main
from token_optimizer.plugins.audit import LOGGER, PREFIX
from token_optimizer.reducers.signs import without_numbers
from token_optimizer.settings import custom, selector


def test_the_patches_load_and_the_custom_one_shows_the_defaults(tmp_path):
    loaded = []
    for block in code_blocks("docs/selector.md", "yaml"):
        (tmp_path / "patch.yml").write_text(block)
        with Host.load([tmp_path / "patch.yml"]) as host:
            loaded.append(host.settings)
    assert (loaded[0]["profile"], loaded[0]["thresholdRatio"]) == ("savings", 0.7)
    assert (loaded[1]["profile"], loaded[1]["custom"]) == ("custom", custom.DEFAULT)


def test_every_key_is_documented():
    page = (ROOT / "docs/selector.md").read_text(encoding="utf-8")
    assert [key for key in selector.KEYS if f"`{key}`" not in page] == []


def test_the_placeholder(start):
    session = start("balanced", id="run-42", **small_history())
    log = "line\n" * 4000 + "error: disk full\n"
    request = session.prepare([user(), *step(("old", log)), *steps(2, 1000)])
    assert [shown(request)["old"] + "\n"] == code_blocks("docs/selector.md", "text")


def test_the_commands_and_their_output(start):
    session = start("balanced", id="run-42")
    session.prepare([user(), *step(("a", 9000), ("b", 2000), ("c", 500, {"tool": "todo_write"}))])
    outputs = []
    for line in code_blocks("docs/audit.md", "sh")[0].splitlines():
        result = CliRunner().invoke(main, shlex.split(line)[1:])
        assert result.exit_code == 0, result.output
        outputs.append(result.output)
    documented, printed = code_blocks("docs/audit.md", "text")[0], outputs[2]
    assert without_numbers(documented) in without_numbers(printed)


@pytest.fixture
def restored_logger(monkeypatch):
    monkeypatch.setattr(LOGGER, "handlers", [])
    yield
    LOGGER.setLevel(logging.NOTSET)
    for handler in LOGGER.handlers:
        handler.close()


def test_the_programs(tmp_path, monkeypatch, restored_logger):
    monkeypatch.chdir(tmp_path)
    for block in code_blocks("docs/audit.md", "python"):
        exec(block, {})
    assert (tmp_path / "audit.log").read_text(encoding="utf-8").startswith(PREFIX)
