"""The `custom` profile's document: checked, migrated to version 3, and converted to tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from token_optimizer.settings import rules
from token_optimizer.settings.rules import BadKey, Check, Rule

Document = dict[str, Any]

DEFAULT: Document = {
    "version": 3,
    "unit": "tokens",
    "fresh": {"enabled": True, "trigger": 8192, "target": 3072},
    "aggregate": {"enabled": True, "trigger": 32768, "target": 12288},
    "history": {
        "enabled": True,
        "trigger": 500_000,
        "keepRecentToolCalls": 10,
        "keepRecentTokens": 64_000,
        "minReclaim": 96_000,
    },
    "prefixPolicy": "pressure-break",
    "tailTrim": {"enabled": False, "trigger": 700_000},
}
_TAIL_TRIM_PERCENT = 70
_STAGES = ("fresh", "aggregate", "history", "tailTrim")
AMOUNTS = ("trigger", "target", "keepRecentTokens", "minReclaim")
"""The keys of a stage that are in the document's `unit`."""
_SUCCESSORS = {"keepRecentTurns": "keepRecentToolCalls", "keepRecent": "keepRecentTokens"}
_VERSION = rules.integer(1, 3)
_UNIT = rules.one_of("tokens", "context-percent")
_PERCENT = rules.number(
    "a percentage above 0 and at most 100", lambda p: 0 < p <= 100, kind="share"
)
_PERCENT_OR_NONE = rules.number(
    "a percentage from 0 to 100", lambda p: 0 <= p <= 100, kind="shareOrNone"
)


def check(key: str, value: Any) -> Document:
    """A document of any version, as a valid one of version 3."""
    given = Rule("a mapping", dict).check(key, value)
    version = _VERSION(f"{key}.version", given.get("version", 3))
    unit = _UNIT(f"{key}.unit", given.get("unit", "tokens"))
    if version == 3 and isinstance(given.get("history"), dict):
        refuse_removed(given["history"], _SUCCESSORS, f"{key}.history.")
    document = _all_of(_checks(version, unit))(key, given)
    return document if version == 3 else _migrated(document)


def refuse_removed(
    given: Mapping[Any, Any], successors: Mapping[str, str], prefix: str = ""
) -> None:
    """Refuse a key that no longer exists, naming the one that took its place."""
    for key, successor in successors.items():
        if key in given:
            raise BadKey(f"{prefix}{key}", f"was removed: use '{successor}', with a new value")


def in_tokens(document: Document, window: int | None) -> Document:
    """`document` with its amounts in tokens. Raises `BadKey` if they make no sense in `window`."""
    if document["unit"] == "tokens":
        return document
    if window is None:
        raise BadKey("custom.unit", "is context-percent, so pass the model's context_window")
    converted = {**document, **{stage: dict(document[stage]) for stage in _STAGES}}
    for stage in _STAGES:
        for name in document[stage].keys() & AMOUNTS:
            percent = document[stage][name]
            converted[stage][name] = int(window * percent / 100)
            if percent and not converted[stage][name]:
                raise BadKey(f"custom.{stage}.{name}", f"is 0 tokens in a window of {window}")
    for stage in _STAGES:
        _check_order(f"custom.{stage}", converted[stage])
    return converted


def _checks(version: int, unit: str) -> dict[str, Check]:
    amount, amount_or_none = rules.integer(1), rules.integer(0)
    if unit == "context-percent":
        amount, amount_or_none = _PERCENT, _PERCENT_OR_NONE
    stage = {"enabled": rules.boolean, "trigger": amount}
    calls, tail = _SUCCESSORS.values() if version == 3 else _SUCCESSORS
    kept = {calls: rules.integer(0), tail: amount_or_none}
    return {
        "version": _VERSION,
        "unit": _UNIT,
        "fresh": _stage({**stage, "target": amount}),
        "aggregate": _stage({**stage, "target": amount}),
        "history": _stage({**stage, **kept, "minReclaim": amount}),
        "prefixPolicy": rules.one_of("pressure-break", "preserve"),
        **({"tailTrim": _all_of(stage)} if version > 1 else {}),
    }


def _all_of(checks: Mapping[str, Check]) -> Check:
    return rules.mapping(checks, required=checks)


def _stage(checks: Mapping[str, Check]) -> Check:
    return lambda key, value: _check_order(key, _all_of(checks)(key, value))


def _check_order(key: str, stage: Document) -> Document:
    trigger = stage["trigger"]
    if (target := stage.get("target", 0)) >= trigger:
        problem = f"({target}) must be below trigger ({trigger})"
        raise BadKey(f"{key}.target", problem, kind="belowTrigger", limit=trigger)
    if (least := stage.get("minReclaim", 0)) > trigger:
        problem = f"({least}) must not exceed trigger ({trigger})"
        raise BadKey(f"{key}.minReclaim", problem, kind="atMostTrigger", limit=trigger)
    return stage


def _migrated(old: Document) -> Document:
    """Upgrade a document to version 3.

    A number of turns says nothing about calls, so the number of calls to keep becomes the default.
    """
    history = {_SUCCESSORS.get(name, name): value for name, value in old["history"].items()}
    history["keepRecentToolCalls"] = DEFAULT["history"]["keepRecentToolCalls"]
    tail_trim = dict(DEFAULT["tailTrim"])
    if old["unit"] == "context-percent":
        tail_trim["trigger"] = _TAIL_TRIM_PERCENT
    return {**old, "version": 3, "history": history, "tailTrim": old.get("tailTrim", tail_trim)}
