"""Cache breakpoints: reading the markers in a request, and writing one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from token_optimizer.values import Traits

MOST = 4
SHORT_SECONDS = 300
KEYS = ("cache_control", "prompt_cache_breakpoint")
_SECONDS = {"5m": SHORT_SECONDS, "1h": 3600, "30m": 3600, "12h": 43_200}
"""OpenAI's "30m" is a minimum, so its cache is taken to be gone only after twice that."""


def seconds_of(marker: Any, default: str = "5m") -> int:
    ttl = marker.get("ttl") if isinstance(marker, Mapping) else None
    return _SECONDS.get(str(ttl or default), _SECONDS["1h"])


def lifetimes(blocks: Any) -> tuple[int, ...]:
    """The lifetime of each marker in these blocks, and in the blocks that they hold."""
    found: list[int] = []
    for block in blocks if isinstance(blocks, list | tuple) else ():
        if isinstance(block, dict | Mapping):
            found += lifetimes(block.get("content") or block.get("output"))
            if marker := block.get("cache_control"):
                found.append(seconds_of(marker))
            elif marker := block.get("prompt_cache_breakpoint"):
                found.append(seconds_of(marker, "30m"))
    return tuple(found)


def marker(traits: Traits, seconds: int) -> dict[str, Any]:
    """The field that makes a block a breakpoint. OpenAI's takes the request's own lifetime."""
    if traits.cache == "openai":
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral", **({"ttl": "1h"} if is_long(seconds) else {})}}


def is_long(seconds: int | None, traits: Traits | None = None) -> bool:
    """Whether this lifetime has the dearer price for writes."""
    usual = traits.cache_seconds if traits and traits.cache == "openai" else SHORT_SECONDS
    return (seconds or 0) > (usual or 0)


def marked(blocks: Iterable[Mapping[str, Any]], marker: Mapping[str, Any]) -> list[Any] | None:
    """`blocks` with `marker` on the last. Providers refuse one on reasoning or on empty text."""
    *before, last = [*blocks] or [{"text": ""}]
    if last.get("text") == "" or "thinking" in str(last.get("type")):
        return None
    return [*before, {**last, **marker}]


def openai_options(body: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Prompt` that OpenAI's two APIs set in the same way."""
    options = body.get("prompt_cache_options") or {}
    implicit = options.get("mode") != "explicit"
    return {
        "closing_breakpoint": seconds_of(options, "30m") if options and implicit else None,
        "cache_seconds": 3600 if body.get("prompt_cache_retention") == "24h" else None,
    }
