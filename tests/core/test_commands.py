import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import ROOT

from token_optimizer.cli import COMMANDS, main

LOG = ROOT / "docs" / "samples" / "pytest.log"


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), **options)


def test_compress_then_retrieve_gives_back_the_same_bytes(tmp_path):
    data = b"\xef\xbb\xbf\xff caf\xe9\r\n" + LOG.read_bytes()
    patch = tmp_path / "moved.yml"
    patch.write_text(f"- {{id: dsh-token-optimizer, config: {{archiveRoot: '{tmp_path}/moved'}}}}")
    result = run("compress", "--command", "pytest -v", "--patch", patch, input=data)
    assert len(result.stdout_bytes) < len(data) / 2 and "% saved" in result.stderr
    spill = re.search(r"retrieve (sha256:\w+)", result.stderr)[1]
    assert run("retrieve", spill).stdout_bytes == data
    assert run("retrieve", spill, "--query", "failed").stdout.startswith("Found")
    assert run("retrieve", spill, "--start-line", 2, "--end-line", 3).stdout.count("\n") == 3
    assert "unavailable" in run("retrieve", spill, "--session", "stranger").stderr


def test_the_command_hint_protects_a_read():
    source = ROOT / "tests" / "core" / "test_compaction.py"
    result = run("compress", source, "--command", "cat test_compaction.py")
    assert result.stdout_bytes == source.read_bytes() and "Unchanged (read)" in result.stderr


def test_compress_reports_json():
    report = json.loads(run("compress", LOG, "--json").stdout)
    assert report["charsAfter"] == len(report["text"]) and report["spillId"] in report["text"]
    assert report["tokensAfter"] < report["tokensBefore"] and report["exact"] is False


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["retrieve", "nonsense"], "invalid SPILL_ID"),
        (["retrieve", "0" * 12], "no archive"),
        (["compress", "missing.log"], "No such file"),
        (["config", "--patch", "missing.yml"], "cannot be read"),
    ],
)
def test_mistakes_get_a_message(arguments, words):
    result = run(*arguments)
    assert isinstance(result.exception, SystemExit) and words in result.stderr


def test_every_command_has_help():
    assert set(COMMANDS) <= set(run("--help").stdout.split())


def test_importing_and_compressing_load_nothing_heavy_and_configure_no_logging():
    script = (
        "import logging, sys; from token_optimizer.cli import main\n"
        f"main(['compress', {str(LOG)!r}], standalone_mode=False)\n"
        "heavy = {'tokenizers', 'genai_prices', 'structlog', 'rich', 'asyncio'}\n"
        "sys.exit(heavy & set(sys.modules) or logging.root.handlers or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
