"""Estimates for what is billed and is not plain text: hidden reasoning, documents, other blocks."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable
from typing import Any

_SEALED_TOKENS = 0.27
"""The tokens for each character of a signature or encrypted content, which grows with them."""
_PAGE_TOKENS, _PAGE_BYTES = 2300, 60_000
"""A page of a PDF is billed as its text and as an image."""
_PAGE = re.compile(rb"/Type\s*/Page\b")
_BASE64 = re.compile(r"(?:data:[\w/.+-]*;base64,)?([A-Za-z0-9+/=]{200})")
_BOOKKEEPING = ("type", "id", "tool_use_id", "media_type", "signature")


def sealed_tokens(sealed: str) -> int:
    """The tokens of reasoning or a search result that only the provider can read."""
    return round(_SEALED_TOKENS * len(sealed))


def block_tokens(data: str, count: Callable[[str], int]) -> int:
    """The tokens of a block, given as its JSON or its base64."""
    try:
        waiting: list[tuple[str, Any]] = [("", json.loads(data))]
    except (ValueError, RecursionError):
        waiting = [("", data)]
    tokens = 0
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            is_elsewhere = value.get("type") in ("url", "file") and key == "source"
            tokens += _PAGE_TOKENS * bool(is_elsewhere or value.get("file_id"))
            waiting += value.items()
        elif isinstance(value, list):
            waiting += ((key, each) for each in value)
        elif isinstance(value, str) and key not in _BOOKKEEPING:
            if key.startswith("encrypted"):
                tokens += sealed_tokens(value)
            elif file := _BASE64.match(value):
                tokens += _PAGE_TOKENS * _pages(value[file.start(1) :])
            else:
                tokens += count(value)
    return tokens


def _pages(encoded: str) -> int:
    """The pages of a base64 PDF, estimated from its size if its page list is compressed."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return 1
    return len(_PAGE.findall(data)) or 1 + len(data) // _PAGE_BYTES
