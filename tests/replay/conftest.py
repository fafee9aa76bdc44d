import json

import pytest
from click.testing import CliRunner
from support import ANTHROPIC_PRICES

from token_optimizer.cli import main


@pytest.fixture
def save(tmp_path):
    """Writes a session into the folder `logs`."""

    def save(messages, name="session.json", **fields):
        path = tmp_path / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({**fields, "messages": messages}))
        return path

    return save


@pytest.fixture
def command(tmp_path):
    """Runs `replay` with these settings, at fixed prices unless `prices` is None."""

    def command(*arguments, rows=(), prices=ANTHROPIC_PRICES, **config):
        config |= {"prices": prices} if prices else {}
        patch = tmp_path / "test.patch.yml"
        patch.write_text(json.dumps([{"id": "dsh-token-optimizer", "config": config}, *rows]))
        arguments = ["replay", *map(str, arguments), "--patch", str(patch)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return command


@pytest.fixture
def replay(command):
    def replay(*arguments, **config):
        result = command(*arguments, "--json", **config)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return replay
