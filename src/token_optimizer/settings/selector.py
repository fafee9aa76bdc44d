"""The keys of the selector's seven profiles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from token_optimizer.settings.rules import Check

PROFILES = ("off", "native", "balanced", "cache-strict", "savings", "adaptive", "custom")
AGEING_PROFILES = PROFILES[1:]
KEYS: dict[str, tuple[Check, Any, tuple[str, ...]]] = {}


def refuse_removed(config: Mapping[Any, Any]) -> None:
    """Name the successor of a key that no longer exists."""


def check_together(given: Mapping[str, Any]) -> None:
    """Check the rules that span keys."""
