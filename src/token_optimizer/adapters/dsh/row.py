"""Our row in DSH's patch files: every mistake in it, and the settings that are sound."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from token_optimizer.adapters.dsh.channel import Json
from token_optimizer.settings import validate
from token_optimizer.settings.rules import BadKey

_DSH_KEYS = ("id", "name", "config", "disabled", "inject", "intercept", "group", "isolate")
_EXPRESSION = "__jsExpr"
"""The key under which expressions.js passes on a `!!js` expression that threw."""


@dataclass(frozen=True)
class Mistake:
    error: BadKey
    setting: str | None = None
    """The key of `config` whose removal would end the mistake, if there is one."""


def review(config: Any, row_keys: Iterable[str] = ()) -> tuple[Json, list[Mistake]]:
    """`config` without the keys that are wrong, and the mistakes. It may be any YAML value."""
    mistakes = [
        Mistake(BadKey(key, "is beside `config:`, and belongs under it", kind="beside"))
        for key in row_keys
        if key not in _DSH_KEYS
    ]
    if not isinstance(config, dict):
        expects = "a mapping such as `profile: classic`, with a space after the colon"
        problem = f"must be {expects}, not {reprlib.repr(config)}"
        return {}, [*mistakes, Mistake(BadKey("config", problem, kind="shape"))]
    for key in [key for key in config if f'"{_EXPRESSION}":' in json.dumps({key: config[key]})]:
        named = "config" if key == _EXPRESSION else key
        mistakes.append(Mistake(BadKey(named, "has a !!js expression that fails"), key))
        config = _without(config, key)
    while errors := _errors(config):
        first, *others = errors
        setting = _culprit(config, first)
        within = (each for each in others if each.key.startswith(f"{setting}."))
        mistakes += [Mistake(each, setting) for each in (first, *within)]
        config = _without(config, setting)
    return config, mistakes


def _errors(config: Json) -> list[BadKey]:
    try:
        validate(config)
    except BadKey as error:
        return [error, *error.others]
    return []


def _culprit(config: Json, error: BadKey) -> str:
    """Usually the key that `error` names, but a rule that spans two may name one that is unset."""
    keys = sorted(config, key=lambda key: not error.key.startswith(key))
    cures = (key for key in keys if str(error) not in map(str, _errors(_without(config, key))))
    return next(cures, keys[0])


def _without(config: Json, setting: str) -> Json:
    return {key: value for key, value in config.items() if key != setting}
