"""Whether a child session can reuse its parent's cached prefix, and the evidence that it did.

Nothing here changes a request, and the evidence holds no content.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal

from token_optimizer.measure.estimate import estimate
from token_optimizer.providers.blocks import as_mapping
from token_optimizer.providers.usage import read_usage

AUDIT_VERSION = "dsh-prefix-audit-v1"
_ENVELOPE = ("provider", "model", "system", "tools", "messages")
_DEEPSEEK_COUNTS = ("prompt_cache_hit_tokens", "prompt_cache_miss_tokens", "prompt_tokens")


def prefix_fingerprint(envelope: Mapping[str, Any]) -> str:
    """The SHA-256 of a request's `provider`, `model`, `system`, `tools` and `messages`."""
    return hashlib.sha256(_canonical(envelope).encode("utf-8", "backslashreplace")).hexdigest()


def audit_prefix(
    parent: Mapping[str, Any],
    child: Mapping[str, Any],
    *,
    parent_id: str,
    child_id: str,
    mode: Literal["fork", "spawn"] = "fork",
    inherits: bool = True,
    usage: Any = None,
) -> dict[str, Any]:
    """The evidence record for two envelopes. The child's holds only the messages it inherited.

    `usage` is what the provider reported for the child's first request.
    """
    if mode not in ("fork", "spawn"):
        raise ValueError(f"`mode` is 'fork' or 'spawn', not {mode!r}")
    fingerprint = prefix_fingerprint(parent)
    same = fingerprint == prefix_fingerprint(child)
    reason = "identical-fork-prefix" if same else "stable-prefix-mismatch"
    if mode == "spawn" or not inherits:
        reason = "spawn-does-not-inherit"
    eligible = reason == "identical-fork-prefix"
    read, miss, prompt = _counts(usage)
    confirmed = bool(read) and miss is not None and (read or 0) + miss == prompt
    return {
        "auditVersion": AUDIT_VERSION,
        "fingerprint": fingerprint,
        "estimatedSharedPrefixTokens": estimate(_canonical(parent)) if eligible else 0,
        "parentSessionId": parent_id,
        "childSessionId": child_id,
        "mode": mode,
        "eligible": eligible,
        "reason": reason,
        "cacheReadTokens": read,
        "cacheMissTokens": miss,
        "observedPromptTokens": prompt,
        "confirmationStatus": "confirmed" if confirmed else "unconfirmed",
    }


def _canonical(envelope: Mapping[str, Any]) -> str:
    """Keys are sorted by code point, so that no locale changes a fingerprint."""
    if missing := [key for key in _ENVELOPE if key not in envelope]:
        raise ValueError(f"an envelope has {', '.join(_ENVELOPE)}; this one lacks {missing[0]}")
    return json.dumps(
        {"auditVersion": AUDIT_VERSION, "envelope": {key: envelope[key] for key in _ENVELOPE}},
        ensure_ascii=False,
        sort_keys=True,
        separators=(",", ":"),
        default=lambda value: dict(as_mapping(value)),
    )


def _counts(usage: Any) -> list[int | None]:
    """Cache reads, misses and the prompt. DeepSeek states all three, so they can disagree."""
    if usage is None:
        return [None] * 3
    fields = as_mapping(usage) if hasattr(usage, "model_dump") else usage
    if isinstance(fields, Mapping) and (not fields or fields.keys() & _DEEPSEEK_COUNTS[:2]):
        stated = map(fields.get, _DEEPSEEK_COUNTS)
        return [count if type(count) is int and count >= 0 else None for count in stated]
    billed = read_usage(usage)
    return [billed.cache_read, billed.prompt - billed.cache_read, billed.prompt]
