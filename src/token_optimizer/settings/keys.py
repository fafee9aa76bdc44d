"""Every setting: its check, its default and the profiles that use it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from token_optimizer.settings import engine, rules, selector, store
from token_optimizer.settings.rules import BadKey, Check

PROFILES = ("lean", "classic", *selector.PROFILES)
LIVE = (
    *("compaction", "auto", "ageing", "keepTools", "tools", "models", "prices"),
    *("store", "memoryMb", "retentionDays"),
)
"""Keys whose changes reach existing sessions at the next load. A session freezes the rest."""

INSTRUCTION_TOOLS = [
    *("ask_user*", "askuser*", "ask_followup*", "question", "request_user_input"),
    *("*plan_mode", "*planmode", "update_plan", "plan", "plan_exit", "plan_enter"),
    *("todo*", "*_todo", "*_todos", "*_todo_list", "taskcreate", "taskupdate", "tasklist"),
    *("skill", "skills", "*_skill"),
]
"""Tools whose results are a user's answer, a plan, a to-do list or a skill."""


@dataclass(frozen=True)
class Key:
    check: Check
    default: Any = None
    profiles: tuple[str, ...] = PROFILES


def _path(key: str, value: Any) -> str:
    try:
        return str(Path(rules.name(key, value)).expanduser().absolute())
    except RuntimeError:
        raise BadKey(key, "starts with the home folder of an unknown user") from None


def _tokenizer(key: str, value: Any) -> str:
    if not rules.name(key, value).lower().endswith(".json"):
        return str(value)
    if not Path(path := _path(key, value)).is_file():
        raise BadKey(key, f"names a file that does not exist: {path}")
    return path


_PRICE = rules.number("a price of 0 or more", lambda value: value >= 0)
_TOOL_KEYS = {"reduce": rules.boolean, "age": rules.boolean, "budgetTokens": rules.integer(300)}
_PRICE_KEYS = ("input", "cacheRead", "cacheWrite", "longCacheWrite", "output")
_MODEL_KEYS = {
    "reasoning": rules.one_of("bound", "free", "required"),
    "keepsReasoning": rules.boolean,
    "cache": rules.one_of("prefix", "anthropic", "openai"),
    "cacheSeconds": rules.integer(1),
    "minCacheTokens": rules.integer(0),
    "tokenScale": rules.number("a number from 0.1 to 10", lambda value: 0.1 <= value <= 10),
    "callTokens": rules.integer(0, 10_000),
    "images": rules.one_of("pixels", "deepseek-v4", "deepseek-v4.1"),
    "maxImageTokens": rules.integer(1),
}
_PERCENT = rules.integer(50, 90)
_ENGINE_DEFAULTS = {
    "retainRatio": engine.RETAIN_RATIO,
    "summarizationProvider": "",
    "summarizationModel": "",
    "maxTokens": 8192,
    "headroomTokens": 0,
    "compactionRetries": 1,
    "maxOverflowRetries": 1,
}
_CLASSIC_BUDGETS = ("largeResultChars", "mediumHeadChars", "mediumTailChars", "previewChars")

KEYS: dict[str, Key] = {
    "profile": Key(rules.one_of(*PROFILES), "lean"),
    "smallResultChars": Key(rules.integer(1), 1200),
    "largeResultChars": Key(rules.integer(1), 12000, ("classic",)),
    "mediumHeadChars": Key(rules.integer(0), 4096, ("classic",)),
    "mediumTailChars": Key(rules.integer(0), 1024, ("classic",)),
    "previewChars": Key(rules.integer(0), 1000, ("classic",)),
    "keepTools": Key(rules.list_of(rules.name), INSTRUCTION_TOOLS),
    "tools": Key(rules.by_name(rules.mapping(_TOOL_KEYS)), {}, ("lean",)),
    "archiveRoot": Key(_path),
    "store": Key(store.check),
    "memoryMb": Key(rules.integer(1), 1000),
    "retentionDays": Key(rules.number("a number of days above 0", lambda value: value > 0)),
    "tokenizer": Key(_tokenizer),
    "models": Key(rules.by_name(rules.mapping(_MODEL_KEYS)), {}),
    "prices": Key(rules.mapping(dict.fromkeys(_PRICE_KEYS, _PRICE))),
    "compaction": Key(rules.boolean, True),
    "ageing": Key(rules.boolean, True, ("lean", *selector.AGEING_PROFILES)),
    "auto": Key(rules.boolean, True),
    **{key: Key(check, _ENGINE_DEFAULTS.get(key)) for key, check in engine.CHECKS.items()},
    "modelPolicies": Key(engine.model_policies, []),
    "autoCompact": Key(rules.mapping({"thresholdPercent": _PERCENT}, ["thresholdPercent"])),
    "autoCompactThresholdPercent": Key(_PERCENT),
    **{key: Key(*entry) for key, entry in selector.KEYS.items()},
}


def validate(config: Mapping[Any, Any]) -> dict[str, Any]:
    """The row's `config`, checked and normalised."""
    selector.refuse_removed(config)
    given = rules.check_keys(config, {name: key.check for name, key in KEYS.items()})
    values = complete(given, Path())
    if (large := values["largeResultChars"]) <= (small := values["smallResultChars"]):
        raise BadKey("largeResultChars", f"({large}) must be above smallResultChars ({small})")
    if given.get("thresholdRatio", values["thresholdRatio"]) != values["thresholdRatio"]:
        raise BadKey("thresholdRatio", "disagrees with the auto-compact percent; set only one")
    engine.check_together(values, given)
    selector.check_together(given)
    return given


def complete(given: Mapping[str, Any], home: Path) -> dict[str, Any]:
    """`given` with every default filled in."""
    values = engine.override({name: key.default for name, key in KEYS.items()}, given)
    if "profile" not in given and any(values[key] != KEYS[key].default for key in _CLASSIC_BUDGETS):
        values["profile"] = "classic"
    values["archiveRoot"] = values["archiveRoot"] or str(home / "token-optimizer-spill")
    percent = values["autoCompactThresholdPercent"]
    if percent := percent or (values["autoCompact"] or {}).get("thresholdPercent"):
        values["thresholdRatio"] = percent / 100
    elif values["thresholdRatio"] is None:
        values["thresholdRatio"] = 0.8 if values["profile"] in selector.PROFILES else 0.625
    return values
