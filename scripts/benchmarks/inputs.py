"""Seeded inputs, and a host in a scratch home, for the benchmarks."""

import gzip
import json
import random
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from token_optimizer import Host

TOKENIZER = Path(__file__).resolve().parents[3] / "shared/data/deepseek-v4-tokenizer.json.gz"
PHRASE = "record alpha delta harbor vector lantern granite orbit signal archive verify sequence "


@contextmanager
def scratch_host(*rows: dict[str, Any], **config: Any) -> Iterator[Host]:
    """It counts with DeepSeek's tokenizer where that lies beside the checkout, else estimates."""
    with tempfile.TemporaryDirectory() as home:
        if TOKENIZER.exists():
            (path := Path(home, "tokenizer.json")).write_bytes(
                gzip.decompress(TOKENIZER.read_bytes())
            )
            config["tokenizer"] = str(path)
        with Host.load([[{"id": "dsh-token-optimizer", "config": config}, *rows]], home) as host:
            yield host


def exchange(call_id: str, text: str, tool: str = "bash", **arguments: Any) -> list[dict[str, Any]]:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": text},
    ]


def output(shape: str, chars: int, seed: int = 0) -> str:
    """About `chars` characters of a `log`, of `json`, of `source` or of `one line`."""
    chance = random.Random(seed)
    if shape == "one line":
        return f"{seed} {PHRASE * (chars // len(PHRASE))}"
    if shape == "source":
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        text = "".join(path.read_text("utf-8").encode("ascii", "ignore").decode() for path in files)
        return f"# {seed}\n{(text * (chars // len(text) + 1))[:chars]}"
    records = (
        {
            "time": f"2027-01-02T{at // 3600 % 24:02}:{at // 60 % 60:02}:{at % 60:02}Z",
            "level": "ERROR" if chance.random() < 0.0005 else "INFO",
            "request": f"{chance.getrandbits(48):012x}",
            "path": f"/{chance.choice(PHRASE.split())}/{chance.randrange(9999)}",
            "ms": chance.randrange(400),
        }
        for at in range(chars // (110 if shape == "json" else 56))
    )
    if shape == "json":
        return json.dumps(list(records))
    return "\n".join(" ".join(map(str, record.values())) for record in records)
