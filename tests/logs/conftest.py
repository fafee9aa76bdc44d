import json

import pytest

from token_optimizer.replay.logs import read_log


@pytest.fixture
def read(tmp_path):
    """Reads bytes, or records written as JSON Lines."""

    def read(content):
        if not isinstance(content, bytes):
            content = "".join(json.dumps(record) + "\n" for record in content).encode()
        path = tmp_path / "log.jsonl"
        path.write_bytes(content)
        return read_log(path)

    return read
