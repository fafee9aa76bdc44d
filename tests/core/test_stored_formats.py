"""Homes that earlier releases wrote. Add one for each new format, and never rewrite an old one."""

import gzip
import json
import re
from pathlib import Path

import pytest
from support import read_back

from token_optimizer.values.messages import spill_id


@pytest.mark.parametrize(
    "stored",
    sorted(Path(__file__).with_name("stored").glob("*.json.gz")),
    ids=lambda path: path.name,
)
def test_a_stored_session_gives_the_same_request_and_all_its_originals(load, home, stored):
    saved = json.loads(gzip.decompress(stored.read_bytes()))
    for name, content in saved["files"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content.encode("latin-1"))
    session = load(compaction=False).session("kept", format=saved.get("format", "chat"))
    assert session.projection()["requests"] == saved["requests"]
    for key, value in saved.get("figures", {}).items():
        assert session.projection()[key] == pytest.approx(value), key
    assert session.prepare(saved["history"]) == saved["request"] != saved["history"]
    for spill in re.findall(r"sha256:\w+", json.dumps(saved["request"])):
        assert spill_id(read_back(session, spill)).startswith(spill)
