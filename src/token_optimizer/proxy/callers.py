"""What a request's headers say: who sends it, and which conversation it belongs to."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from token_optimizer.values.messages import spill_id

_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")
_ACCOUNT_HEADERS = ("chatgpt-account-id", "openai-organization", "openai-project")
_LASTING_KEY = re.compile(r"sk-(?!ant-oat)")
_SIDE_KINDS = re.compile(r'"request_kind"\s*:\s*"(compaction|prewarm)"')


def digest(*parts: object) -> str:
    return spill_id(json.dumps(parts))[-24:]


@dataclass(frozen=True)
class Caller:
    """Who sent a request. It holds digests of credentials, and never a credential."""

    client: str
    conversation: str
    """The client's own name for the conversation. Empty if it sends none."""
    parent: str
    """The name of the conversation that started this one."""
    is_side: bool
    is_subscription: bool
    """Whether it uses a Claude subscription's log-in."""
    identity: str
    account: str
    """The part of `identity` that survives a token refresh. Empty for an API key."""

    @classmethod
    def of(cls, headers: Mapping[str, str], is_only_caller: bool = False) -> Caller:
        """Read the caller from `headers`, which must be a case-insensitive mapping.

        A proxy's only caller keeps its identity when its credentials change.
        """
        token = headers.get("authorization", "").rpartition(" ")[2]
        keys = [key for name in _KEY_HEADERS if (key := headers.get(name, token)) != token]
        account = digest(keys, [headers.get(name) for name in _ACCOUNT_HEADERS])
        is_refreshed = token and not (is_only_caller or _LASTING_KEY.match(token))
        return cls(
            *_conversation(headers),
            is_side=headers.get("x-claude-code-request-class") in ("compaction", "auxiliary")
            or bool(_SIDE_KINDS.search(headers.get("x-codex-turn-metadata", ""))),
            is_subscription=token.startswith("sk-ant-oat")
            or bool(token and "oauth-" in headers.get("anthropic-beta", "")),
            identity="" if is_only_caller else digest(account, token),
            account=account if is_refreshed else "",
        )


def _conversation(headers: Mapping[str, str]) -> tuple[str, str, str]:
    """The client, the conversation and its parent."""
    if session := headers.get("x-claude-code-session-id"):
        if not (agent := headers.get("x-claude-code-agent-id")):
            return "claude", session, ""
        parent = headers.get("x-claude-code-parent-agent-id")
        return "claude", f"{session}/{agent}", f"{session}/{parent}" if parent else session
    if thread := headers.get("thread-id"):
        return "codex", thread, headers.get("x-codex-parent-thread-id", "")
    client = "opencode" if "opencode" in headers.get("user-agent", "").lower() else "other"
    return client, headers.get("x-session-id", ""), headers.get("x-parent-session-id", "")
