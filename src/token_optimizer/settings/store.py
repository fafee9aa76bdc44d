"""The URL of a shared store. It may hold a password, so only its `shown` form is ever written."""

from __future__ import annotations

import os
import re
from typing import Any

from token_optimizer.errors import ConfigError
from token_optimizer.settings.rules import BadKey

VARIABLE = "TOKEN_OPTIMIZER_STORE"
_URL = re.compile(r"(?i:postgres(?:ql)?)://(?:[^@/]*@)?([^@?]*)(?:\?\w+=.*)?")
_EXPECTED = "must be a URL like postgresql://user:password@host/name, its password percent-encoded"


def check(key: str, value: Any) -> str:
    if not (isinstance(value, str) and _URL.fullmatch(url := value.strip())):
        raise BadKey(key, _EXPECTED)
    return f"postgresql://{url.partition('://')[2]}"


def from_environment() -> str | None:
    given = os.environ.get(VARIABLE, "").strip()
    try:
        return check(VARIABLE, given) if given else None
    except BadKey:
        raise ConfigError(f"{VARIABLE} {_EXPECTED}") from None


def shown(url: str) -> str:
    """The URL as it may be shown: its host and database, without user, password or options."""
    found = _URL.fullmatch(url)
    return f"postgresql://{found[1] if found and '@' not in url.partition('?')[2] else '...'}"
