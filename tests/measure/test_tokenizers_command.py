import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from token_optimizer import Host
from token_optimizer.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "measurement.md").read_text("utf-8")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN_OPTIMIZER_HOME", str(tmp_path / "home"))
    return lambda *arguments: CliRunner().invoke(main, ["tokenizers", *arguments])


def statuses(result):
    return {row["name"]: row["status"] for row in json.loads(result.stdout)["tokenizers"]}


def test_listing_downloads_nothing_and_says_what_to_run(run, hub):
    result = run()
    assert result.exit_code == 0
    assert "token-optimizer tokenizers download deepseek-ai/DeepSeek-V4-Pro" in result.stdout
    assert list(statuses(run("--json")).values()) == ["missing", "missing"]
    assert hub.asked == []


def test_download_fetches_the_settings_tokenizer(run, hub, words, tmp_path):
    hub.files["/acme/words/resolve/main/tokenizer.json"] = words
    patch = tmp_path / "my.patch.yml"
    patch.write_text("- {id: dsh-token-optimizer, config: {tokenizer: acme/words}}")
    assert statuses(run("--patch", str(patch), "--json"))["acme/words"] == "missing"
    assert run("download", "--patch", str(patch)).exit_code == 0
    assert statuses(run("--patch", str(patch), "--json"))["acme/words"] == "ready"
    assert len(hub.asked) == 1


def test_one_failure_does_not_stop_the_rest(run, hub, words):
    hub.files["/acme/words/resolve/main/tokenizer.json"] = words
    result = run("download", "deepseek-flash", "acme/words", "--json")
    assert result.exit_code == 1
    assert statuses(result) == {"deepseek-ai/DeepSeek-V4.1-Flash": "failed", "acme/words": "ready"}


def test_download_asks_for_the_pinned_revisions(run, hub):
    assert "the Hub answered 404" in run("download").stdout
    assert [path.split("/")[4][:8] for path in hub.asked] == ["0e1a0e5e", "dba1be0a"]


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
def test_the_manuals_code_runs(code):
    exec(code, {})


@pytest.mark.parametrize("patch", re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL))
def test_the_manuals_patches_load(run, tmp_path, patch):
    (tmp_path / "patch.yml").write_text(patch)
    with Host.load(patches=[tmp_path / "patch.yml"]) as host:
        assert host.settings["tokenizer"] or host.settings["prices"]
