"""Providers' usage reports, as dictionaries or as their SDKs' objects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from token_optimizer.values import Usage

_OTHER_SPELLINGS = {
    "cache_read_tokens": ("cache_read_input_tokens", "prompt_cache_hit_tokens"),
    "cache_write_tokens": ("cache_creation_input_tokens",),
}
"""What gateways and DeepSeek add to OpenAI's form."""


def read_usage(usage: Any) -> Usage:
    """Raises `ValueError` if `usage` is in no known form."""
    if isinstance(usage, Usage):
        return usage
    fields = _plain(usage)
    if not isinstance(fields, dict) or not fields.keys() & {"prompt_tokens", "input_tokens"}:
        raise ValueError("usage has neither `prompt_tokens` nor `input_tokens`")
    total = _extracted(fields)
    # With server tools, one reply is several passes. The totals leave out those that compact.
    passes = [each for each in fields.get("iterations") or () if "input_tokens" in each]
    for each in passes:
        total += _extracted(each) if each.get("type") == "compaction" else Usage()
    own = [each for each in passes if each.get("type", "message") == "message"]
    return replace(total, context=_extracted(own[-1]).prompt) if len(passes) > 1 and own else total


def split_total(prompt: int, read: int, written: int, output: int, long: int = 0) -> Usage:
    """The usage of a report whose `prompt` includes the cached tokens, and `written` the `long`."""
    return Usage(max(0, prompt - read - written), read, max(0, written - long), output, long)


def _extracted(fields: dict[str, Any]) -> Usage:
    # Anthropic alone leaves cached tokens out of its total.
    api = "responses" if "input_tokens_details" in fields else "default"
    api = "chat" if "prompt_tokens" in fields else api
    body = {"model": "", "usage": {"completion_tokens": 0, "output_tokens": 0, **fields}}
    _, found = _extractor(api).extract(body)

    def count(name: str) -> int:
        others = (fields.get(each) for each in _OTHER_SPELLINGS.get(name, ()))
        return max(0, int(getattr(found, name) or next(filter(None, others), 0)))

    read, written = count("cache_read_tokens"), count("cache_write_tokens")
    long = fields.get("cache_creation", {}).get("ephemeral_1h_input_tokens", 0)
    return split_total(count("input_tokens"), read, written, count("output_tokens"), int(long))


@cache
def _extractor(api: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    seller = "anthropic" if api == "default" else "openai"
    provider = next(each for each in get_snapshot().providers if each.id == seller)
    return next(each for each in provider.extractors or () if each.api_flavor == api)


def _plain(value: Any, depth: int = 0) -> Any:
    """An SDK's object as dictionaries, without its nulls."""
    if isinstance(value, list) and depth < 4:
        return [_plain(each, depth + 1) for each in value]
    if depth > 4 or not (isinstance(value, Mapping) or hasattr(value, "__dict__")):
        return value
    extra = getattr(value, "model_extra", None) or {}
    fields = value if isinstance(value, Mapping) else {**vars(value), **extra}
    return {key: _plain(each, depth + 1) for key, each in fields.items() if each is not None}
