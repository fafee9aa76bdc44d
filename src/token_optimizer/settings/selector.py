"""The keys of the selector's seven profiles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from token_optimizer.settings import custom, rules
from token_optimizer.settings.rules import BadKey, Check

PROFILES = ("off", "native", "balanced", "cache-strict", "savings", "adaptive", "custom")
AGEING_PROFILES = PROFILES[1:]
_LINKED = ("balanced", "cache-strict", "savings", "adaptive")
_POSITIVE, _ANY = rules.integer(1), rules.integer(0)
_SWITCH = rules.mapping({"enabled": rules.boolean}, ["enabled"])

KEYS: dict[str, tuple[Check, Any, tuple[str, ...]]] = {
    "headChars": (_ANY, 4096, ("native",)),
    "tailChars": (_ANY, 1024, ("native",)),
    "nativeTriggerTokens": (_POSITIVE, None, ("native",)),
    "nativeTargetTokens": (_POSITIVE, None, ("native",)),
    "freshTriggerTokens": (_POSITIVE, None, _LINKED),
    "freshTargetTokens": (_POSITIVE, None, _LINKED),
    "aggregateTriggerTokens": (_POSITIVE, None, _LINKED),
    "aggregateTargetTokens": (_POSITIVE, None, _LINKED),
    "historyTriggerTokens": (_POSITIVE, None, _LINKED),
    "historyMinReclaimTokens": (_POSITIVE, None, _LINKED),
    "historyKeepRecentToolCalls": (_ANY, None, _LINKED),
    "historyKeepRecentTokens": (_ANY, None, _LINKED),
    "codeSkeleton": (_SWITCH, {"enabled": False}, (*_LINKED, "custom")),
    "custom": (custom.check, custom.DEFAULT, ("custom",)),
}
"""Each key's check, default and profiles. Where the default is None, the profile has a number."""

_SUCCESSORS = {
    "thresholdChars": "nativeTriggerTokens",
    "freshThresholdChars": "freshTriggerTokens",
    "freshTargetChars": "freshTargetTokens",
    "freshBatchTriggerChars": "aggregateTriggerTokens",
    "freshBatchTargetChars": "aggregateTargetTokens",
    "historyTriggerChars": "historyTriggerTokens",
    "historyKeepRecentChars": "historyKeepRecentTokens",
    "historyMinReclaimChars": "historyMinReclaimTokens",
    "historyKeepRecentTurns": "historyKeepRecentToolCalls",
}


def refuse_removed(config: Mapping[Any, Any]) -> None:
    """Name the successor of a key or a profile that no longer exists."""
    custom.refuse_removed(config, _SUCCESSORS)
    if config.get("profile") == "tokenpilot-inspired":
        raise BadKey("profile", "cannot be tokenpilot-inspired: 'lean' is the nearest profile")


def check_together(given: Mapping[str, Any]) -> None:
    """Check the rules that span keys."""
    for stage in ("native", "fresh", "aggregate"):
        trigger, target = f"{stage}TriggerTokens", f"{stage}TargetTokens"
        if (trigger in given) != (target in given):
            raise BadKey(target, f"and {trigger} are set as a pair")
        if target in given and given[target] >= given[trigger]:
            raise BadKey(target, f"({given[target]}) must be below {trigger} ({given[trigger]})")
