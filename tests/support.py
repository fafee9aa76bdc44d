"""Builders of Chat Completions histories, and checks that many tests share."""

import json
import os
import random
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
ANTHROPIC_PRICES = {"input": 1, "cacheRead": 0.1, "cacheWrite": 1.25, "output": 5}
_WORDS = re.findall(
    r"\w+",
    "river stone lamp garden window paper winter market signal harbor pencil bridge forest copper "
    "meadow ladder engine valley ticket candle mirror pocket thunder saddle the of and to in is",
)


def user(text="Carry on."):
    return {"role": "user", "content": text}


def call(call_id, tool="bash", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def exchange(call_id, text, tool="bash", say=None, **arguments):
    """An assistant message with one call, and its result."""
    return [
        {"role": "assistant", "content": say, "tool_calls": [call(call_id, tool, **arguments)]},
        {"role": "tool", "tool_call_id": call_id, "content": text},
    ]


def prose(seed, chars):
    """Text of this length whose lines all differ."""
    words = random.Random(seed).choices(_WORDS, k=chars // 3 + 12)
    return "\n".join(" ".join(words[at : at + 12]) for at in range(0, len(words), 12))[:chars]


def read_back(session, spill):
    """The whole original, paged as a model would page it."""
    text = ""
    while True:
        arguments = {"spillId": spill, "offset": len(text), "limit": 8192}
        header, _, window = session.call_tool("retrieve_spill", arguments).partition("\n")
        found = re.fullmatch(r"Retrieved chars \d+-(\d+) of (\d+)\.", header)
        assert found, header
        text += window
        if found[1] == found[2]:
            return text


def assert_paired(messages):
    """Every call has its result straight after it, and every result its call."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = {each["id"] for each in message.get("tool_calls") or ()}
    assert not waiting


def require(present, reason):
    """Skip the test on a machine that lacks something. CI has to run it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def code_blocks(page, language):
    """The fenced blocks of a page, such as "docs/library.md"."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def source(seed, lines=120):
    words = prose(seed, lines * 80).split("\n")[:lines]
    return [f"def handle_{seed}(order):", *(f"    order.note({text!r})" for text in words)]


def numbered(lines):
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, 1))


def read(call_id, name, lines):
    return exchange(
        call_id, numbered(lines), "read", f"Reading {call_id}.", file_path=f"src/{name}.py"
    )
