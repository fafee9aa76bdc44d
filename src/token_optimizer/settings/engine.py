"""The compaction engine's keys, which a model policy or an engine's own row may override."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from token_optimizer.settings import rules
from token_optimizer.settings.rules import BadKey, Check

RETAIN_RATIO = 0.16
RETENTION = ("retainRatio", "retainTokens")
CHECKS: dict[str, Check] = {
    "thresholdRatio": rules.ratio,
    "retainRatio": rules.ratio,
    "retainTokens": rules.integer(0),
    "summarizationProvider": rules.string,
    "summarizationModel": rules.string,
    "maxTokens": rules.integer(1),
    "headroomTokens": rules.integer(0),
    "compactionRetries": rules.integer(0),
    "maxOverflowRetries": rules.integer(0),
}
model_policies = rules.list_of(
    rules.mapping({"provider": rules.name, "model": rules.name, **CHECKS}, ("provider", "model"))
)


def override(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` on top. Either retention key replaces both inherited ones."""
    cleared = dict.fromkeys(RETENTION) if any(key in changes for key in RETENTION) else {}
    return {**base, **cleared, **changes}


def check_together(base: Mapping[str, Any], given: Mapping[str, Any], prefix: str = "") -> None:
    """Check the rules that span keys, for `given` on top of `base`."""
    if all(key in given for key in RETENTION):
        raise BadKey(f"{prefix}retainTokens", "cannot be set together with retainRatio")
    if bool(given.get("summarizationProvider")) != bool(given.get("summarizationModel")):
        raise BadKey(f"{prefix}summarizationModel", "and summarizationProvider are set as a pair")
    merged = override(base, given)
    retain, threshold = merged["retainRatio"], merged["thresholdRatio"]
    if retain is not None and retain >= threshold:
        problem = f"({retain}) must be below thresholdRatio ({threshold})"
        # A model policy's own threshold is not the one that a form shows.
        facts = (
            {} if prefix and "thresholdRatio" in given else {"kind": "retained", "limit": retain}
        )
        raise BadKey(f"{prefix}retainRatio", problem, **facts)
    routes = set()
    for index, policy in enumerate(given.get("modelPolicies", ())):
        where = f"modelPolicies[{index}]"
        if (route := (policy["provider"], policy["model"])) in routes:
            raise BadKey(where, "repeats an earlier provider and model")
        routes.add(route)
        check_together(merged, policy, f"{where}.")
