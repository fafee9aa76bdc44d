"""Events and records as bytes."""

from __future__ import annotations

import json
from typing import Any

from token_optimizer.values import Record
from token_optimizer.values.messages import decode, encode

FORMAT = 2
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), skipkeys=True, default=repr)
_HEADER_KEYS = {"parent", "fork", "provider", "model", "settings", "tools"}


def dump(value: Any) -> bytes:
    # Escaping would join two lone surrogates into one character, and change a stored form.
    # A plugin's value that is not JSON must not cost the decisions that are stored with it.
    return encode(_ENCODER.encode(value))


def load(data: bytes) -> Any:
    """Parse stored JSON. Raises `ValueError` if it is damaged."""
    return json.loads(decode(data))


def record_of(id: str, created: float, updated: float, seq: int, *stored: bytes) -> Record:
    header, figures = map(load, stored)
    if not header.keys() >= _HEADER_KEYS:
        raise ValueError("a session's header is incomplete")
    return Record(id, created, updated, seq, header, figures)
