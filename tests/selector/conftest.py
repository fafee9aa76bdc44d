import json
import logging

import pytest

from token_optimizer.plugins.audit import PREFIX


@pytest.fixture(scope="session")
def word_tokenizer(tmp_path_factory):
    """A tokenizer.json with one token a word, so that a test can state exact sizes."""
    path = tmp_path_factory.mktemp("words") / "tokenizer.json"
    model = {"type": "WordLevel", "vocab": {"?": 0, "a": 1}, "unk_token": "?"}
    splitter = {"type": "WhitespaceSplit"}
    definition = {"version": "1.0", "added_tokens": [], "pre_tokenizer": splitter, "model": model}
    path.write_text(json.dumps(definition))
    return str(path)


@pytest.fixture
def host_for(load, word_tokenizer):
    def host_for(profile, *rows, **config):
        return load(*rows, profile=profile, **{"tokenizer": word_tokenizer, **config})

    return host_for


@pytest.fixture
def start(host_for):
    """`start("balanced", window=100_000)` is a session of a new host with those settings."""

    def start(profile, *rows, window=1_000_000, id="s", session=None, **config):
        options = {"model": "m", "context_window": window, **(session or {})}
        return host_for(profile, *rows, **config).session(id, **options)

    return start


@pytest.fixture
def audit(caplog):
    """`audit("rewrite", component="history")` lists the records so far that match."""
    caplog.set_level(logging.INFO, "token_optimizer")

    def audit(kind=None, **fields):
        lines = (line for line in caplog.messages if line.startswith(PREFIX))
        records = (json.loads(line.removeprefix(PREFIX)) for line in lines)
        wanted = {"kind": kind, **fields} if kind else fields
        return [r for r in records if all(r.get(key) == value for key, value in wanted.items())]

    return audit
