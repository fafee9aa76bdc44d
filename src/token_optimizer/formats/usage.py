"""Providers' usage reports, as dictionaries or as their SDKs' objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from token_optimizer.values.messages import Usage


def read_usage(usage: Any) -> Usage:
    if isinstance(usage, Usage):
        return usage
    output = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    read = _count(usage, "cache_read_input_tokens")
    written = _count(usage, "cache_creation_input_tokens")
    for total in ("prompt_tokens", "input_tokens"):
        details = _field(usage, f"{total}_details")
        if _field(usage, total) is None:
            continue
        if total == "input_tokens" and details is None:
            # Anthropic alone leaves cached tokens out of its total.
            return Usage(_count(usage, total), read, written, output)
        read = read or _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens")
        written = written or _count(details, "cache_write_tokens")
        return split_total(_count(usage, total), read, written, output)
    raise ValueError("usage has neither `prompt_tokens` nor `input_tokens`")


def split_total(prompt: int, read: int, written: int, output: int) -> Usage:
    """The usage of a report whose `prompt` count includes the cached tokens."""
    return Usage(max(0, prompt - read - written), read, written, output)


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _count(value: Any, name: str) -> int:
    return max(0, int(_field(value, name) or 0))
