"""The selector's profiles as data, and the numbers that they come to for one model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from token_optimizer.settings import custom
from token_optimizer.settings.rules import MAX_INTEGER

_TAIL_SHARE, _DEADLINE_SHARE = 0.08, 0.875
_CAPACITY_SHARE = 0.7
"""The share of the window that counts as capacity pressure where there is no deadline."""
_LINKED_KEYS = ("historyTriggerTokens", "historyMinReclaimTokens", "historyKeepRecentTokens")


class Budget(NamedTuple):
    """A stage acts above `trigger` tokens, and aims for at most `target`."""

    trigger: int
    target: int


@dataclass(frozen=True)
class Policy:
    """A choice of stages and numbers, in tokens. A stage that is None is off."""

    native: Budget | None = None
    fresh: Budget | None = None
    aggregate: Budget | None = None
    history_mode: str = "disabled"
    history_trigger: int = MAX_INTEGER
    min_reclaim: int = MAX_INTEGER
    keep_calls: int = 10
    keep_tokens: int = 64_000
    tail_trim_trigger: int | None = None
    deadline: int | None = None
    """The prompt size at which History gets its last chance before a summary."""
    capacity: int | None = None
    """The prompt size from which room matters more than the cache."""
    source: str = "fixed-preset"
    """Where History's numbers came from."""

    def figures(self) -> dict[str, Any]:
        """The policy in the spelling of the settings. A limit that is not in use is 2^53 - 1."""
        figures: dict[str, Any] = {}
        for stage in ("native", "fresh", "aggregate"):
            budget = getattr(self, stage)
            trigger, target = budget or (MAX_INTEGER, MAX_INTEGER)
            figures[f"{stage}Enabled"] = budget is not None
            figures |= {f"{stage}TriggerTokens": trigger, f"{stage}TargetTokens": target}
        return figures | {
            "historyMode": self.history_mode,
            "historyTriggerTokens": self.history_trigger,
            "historyMinReclaimTokens": self.min_reclaim,
            "historyKeepRecentToolCalls": self.keep_calls,
            "historyKeepRecentTokens": self.keep_tokens,
            "tailTrimEnabled": self.tail_trim_trigger is not None,
            "tailTrimTriggerTokens": self.tail_trim_trigger or MAX_INTEGER,
        }


_FRESH, _AGGREGATE = Budget(8192, 3072), Budget(32768, 12288)
_TABLE = {
    "off": Policy(),
    "native": Policy(native=Budget(4096, 2048)),
    "balanced": Policy(None, _FRESH, _AGGREGATE, "routine", 500_000, 96_000),
    "cache-strict": Policy(None, _FRESH, _AGGREGATE, "capacity-pressure", 600_000, 128_000),
    "savings": Policy(None, Budget(4096, 1536), Budget(16384, 4096), "routine", 400_000, 128_000),
    "adaptive": Policy(None, _FRESH, _AGGREGATE, "adaptive", 500_000, 96_000),
}
_SHARES = {
    "balanced": (0.625, 0.12),
    "cache-strict": (0.75, 0.16),
    "savings": (0.5, 0.16),
    "adaptive": (0.625, 0.12),
}
"""History's trigger and minimum reclaim, as shares of the compaction threshold."""


def resolve(settings: Mapping[str, Any], window: int | None, threshold: int | None) -> Policy:
    """The policy of a selector profile. Raises `BadKey` if a custom one does not fit the window.

    `threshold` is the compaction engine's, or None where no engine states one.
    """
    profile = settings["profile"]
    if profile == "custom":
        policy = _custom(custom.in_tokens(settings["custom"], window))
    else:
        if threshold is None:
            threshold = int((window or 0) * settings["thresholdRatio"])
        policy = _overridden(_linked(profile, threshold), settings)
    capacity = policy.deadline or (window and int(_CAPACITY_SHARE * window))
    return replace(policy, capacity=capacity)


def _linked(profile: str, threshold: int) -> Policy:
    policy = _TABLE[profile]
    shares = (*_SHARES.get(profile, (0, 0)), _TAIL_SHARE, _DEADLINE_SHARE)
    trigger, reclaim, tail, deadline = (int(share * threshold) for share in shares)
    if min(trigger, reclaim, tail, deadline) <= 0:
        return policy
    return replace(
        policy,
        history_trigger=trigger,
        min_reclaim=reclaim,
        keep_tokens=tail,
        deadline=deadline,
        source="auto-compact-linked",
    )


def _overridden(policy: Policy, settings: Mapping[str, Any]) -> Policy:
    """Apply the user's numbers to the stages that the profile has. No other is turned on."""
    changes: dict[str, Any] = {}
    for stage in ("native", "fresh", "aggregate"):
        if getattr(policy, stage) and (trigger := settings[f"{stage}TriggerTokens"]):
            changes[stage] = Budget(trigger, settings[f"{stage}TargetTokens"])
    if policy.history_mode != "disabled":
        fields = ("history_trigger", "min_reclaim", "keep_tokens", "keep_calls")
        keys = zip(fields, (*_LINKED_KEYS, "historyKeepRecentToolCalls"), strict=True)
        changes |= {field: settings[key] for field, key in keys if settings[key] is not None}
        if any(given := [settings[key] is not None for key in _LINKED_KEYS]):
            changes["source"] = "deployment-override" if all(given) else "mixed"
    return replace(policy, **changes)


def _custom(document: custom.Document) -> Policy:
    history, tail_trim = document["history"], document["tailTrim"]
    fresh, aggregate = (
        Budget(stage["trigger"], stage["target"]) if stage["enabled"] else None
        for stage in (document["fresh"], document["aggregate"])
    )
    mode = "capacity-pressure" if document["prefixPolicy"] == "preserve" else "routine"
    return Policy(
        fresh=fresh,
        aggregate=aggregate,
        history_mode=mode if history["enabled"] else "disabled",
        history_trigger=history["trigger"],
        min_reclaim=history["minReclaim"],
        keep_calls=history["keepRecentToolCalls"],
        keep_tokens=history["keepRecentTokens"],
        tail_trim_trigger=tail_trim["trigger"] if tail_trim["enabled"] else None,
        source="custom-manual",
    )
