"""The settings page's form: what its fields show, what is wrong with them, and what to save.

The page keeps only a `draft`: for each field that the user has changed, `{"value": ...}` as it was
typed. An amount also has the `unit` that it was typed in. An entry `{"remove": key}` takes a
key that has no field out of the row.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from token_optimizer.adapters.dsh import row
from token_optimizer.adapters.dsh.channel import Json
from token_optimizer.measure import vocabularies
from token_optimizer.measure.tokens import counter_for
from token_optimizer.settings import Settings, custom, selector, validate
from token_optimizer.settings.keys import KEYS, PROFILES
from token_optimizer.settings.rules import MAX_INTEGER, BadKey

_THRESHOLD_KEYS = ("autoCompactThresholdPercent", "autoCompact", "thresholdRatio")
_NUMBER = re.compile(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})")
_ASSUMED_WINDOW = 1_000_000
"""DSH's own default, for a model whose window it does not know."""


def needs_tokenizer(profile: str) -> bool:
    """Whether the profile cuts nothing unless tokens are counted exactly."""
    return profile in selector.PROFILES and profile != "off"


def describe(request: Json, home: Path) -> Json:
    """All that the page draws, for the saved `config`, the `draft` and DSH's default `model`."""
    saved, draft, model = request["config"], request["draft"], request["model"]
    window = model.get("window") or _ASSUMED_WINDOW
    saved_mistakes = row.review(saved, request["rowKeys"])[1]
    config = _drafted(saved if isinstance(saved, dict) else {}, draft)
    custom_fields = _custom_fields(config.get("custom"), draft, window)

    # A draft of `custom` that is out of sight is kept by the page, and does not block saving.
    broken = "custom" in config and any(each.setting == "custom" for each in saved_mistakes)
    shows_custom = broken or _settings(config, home)["profile"] == "custom"
    drafted = [field for field in draft if shows_custom or field not in custom_fields]
    if broken or custom_fields.keys() & drafted:
        config["custom"] = _document(custom_fields)

    settings = _settings(config, home)
    default_threshold = Settings.of({"profile": settings["profile"]}, home)["thresholdRatio"]
    values = {
        "profile": settings["profile"],
        "compaction": settings["compaction"],
        "threshold": _threshold(config),
        **(custom_fields if shows_custom else {}),
    }
    at_fields, elsewhere = {}, []
    for mistake in row.review(config, request["rowKeys"])[1]:
        if (field := _field(mistake)) in values:
            at_fields[field] = _facts(mistake.error, values[field])
        else:
            elsewhere.append(_elsewhere(mistake))
    values = {field: "" if isinstance(v, dict | list) else v for field, v in values.items()}
    return {
        "values": values | {"profile": None if "profile" in at_fields else settings["profile"]},
        "profiles": PROFILES,
        "recommended": KEYS["profile"].default,
        "defaultThreshold": _percent(default_threshold),
        "window": window,
        "tokenizer": _missing_tokenizer(settings, model),
        "replaced": [_elsewhere(each) for each in saved_mistakes if _is_replaced(each)],
        "mistakes": at_fields,
        "elsewhere": elsewhere,
        "drafted": drafted,
        "edits": list(_edits(saved, config)),
    }


def _settings(config: Json, home: Path) -> Settings:
    return Settings.of(validate(row.review(config)[0]), home)


def _drafted(saved: Json, draft: Json) -> Json:
    """`saved` with the draft's changes, but for those of `custom`."""
    removed = {change["remove"] for change in draft.values() if "remove" in change}
    typed = {field: change["value"] for field, change in draft.items() if "value" in change}
    changes: Json = {key: typed[key] for key in ("profile", "compaction") if key in typed}
    if "threshold" in typed:
        removed.update(_THRESHOLD_KEYS)
        if (percent := _number(typed["threshold"])) != "":
            changes["thresholdRatio"] = round(percent / 100, 8) if _is_number(percent) else percent
    return {key: value for key, value in saved.items() if key not in removed} | changes


def _threshold(config: Json) -> Any:
    """In percent, from whichever of its three spellings is set."""
    flat, nested, ratio = map(config.get, _THRESHOLD_KEYS)
    nested = nested.get("thresholdPercent") if isinstance(nested, dict) else nested
    return next((each for each in (flat, nested, _percent(ratio)) if each is not None), "")


def _custom_fields(saved: Any, draft: Json, window: int) -> Json:
    """Each field's value in the chosen unit: the draft's, else the saved one, else the default."""
    with suppress(BadKey):
        saved = custom.check("custom", saved)
    defaults, given = _fields(custom.DEFAULT), _fields(saved if isinstance(saved, dict) else {})
    saved_unit = given.get("custom.unit", "tokens")
    unit = draft.get("custom.unit", {}).get("value", saved_unit)
    fields = {}
    for field, default in defaults.items():
        if field in draft:
            value, written_in = _number(draft[field]["value"]), draft[field].get("unit")
        else:
            value, written_in = (
                (given[field], saved_unit) if field in given else (default, "tokens")
            )
        if field.endswith(custom.AMOUNTS) and _is_number(value):
            value = _converted(value, written_in, unit, window)
        fields[field] = value
    return fields


def _converted(amount: float, old: Any, new: Any, window: int) -> float:
    if (old, new) == ("tokens", "context-percent"):
        decimals = len(str(window - 1)) - 2  # Enough to tell one token from the next.
        return round(100 * amount / window, decimals)
    return round(window * amount / 100) if (old, new) == ("context-percent", "tokens") else amount


def _fields(document: Json, prefix: str = "custom") -> Json:
    """A `custom` document, flat: `{"custom.fresh.target": 3072, ...}`."""
    fields: Json = {}
    for key, value in document.items():
        name = f"{prefix}.{key}"
        fields |= _fields(value, name) if isinstance(value, dict) else {name: value}
    fields.pop("custom.version", None)
    return fields


def _document(fields: Json) -> Json:
    document = {"version": custom.DEFAULT["version"]}
    for field, value in fields.items():
        _, *stage, key = field.split(".")
        (document.setdefault(stage[0], {}) if stage else document)[key] = value
    return document


def _field(mistake: row.Mistake) -> str | None:
    if mistake.setting in _THRESHOLD_KEYS or mistake.error.facts.get("kind") == "retained":
        return "threshold"
    return mistake.error.key if mistake.setting in KEYS else None


def _is_replaced(mistake: row.Mistake) -> bool:
    """Whether saving drops the mistake unasked, as it rewrites the whole of what holds it."""
    kind = mistake.error.facts.get("kind")
    return kind == "shape" or (kind, mistake.setting) == ("unknown", "custom")


def _facts(error: BadKey, value: Any) -> Json:
    """What the page's sentence for this mistake needs, in the field's own unit."""
    facts = {"kind": "invalid", **error.facts}
    if facts["kind"] == "retained":
        facts["limit"] = _percent(facts["limit"])
    elif facts.get("most") == MAX_INTEGER and not (_is_number(value) and value > MAX_INTEGER):
        facts["kind"] = "atLeast"
    return facts


def _elsewhere(mistake: row.Mistake) -> Json:
    """A mistake as one who edits the patch file needs it."""
    kind = mistake.error.facts.get("kind")
    return {
        "kind": kind if kind in ("beside", "shape", "unknown") else "value",
        "key": mistake.error.key,
        "setting": mistake.setting,
        "detail": str(mistake.error),
    }


def _missing_tokenizer(settings: Settings, model: Json) -> Json | None:
    """None if the chosen profile can work. Else the model, and the command that helps, if any."""
    if not needs_tokenizer(settings["profile"]):
        return None
    choice = (model.get("provider"), model.get("model"), settings["tokenizer"], settings.home)
    wanted = vocabularies.wanted(*choice)
    # Asking for the counter of a file that is absent would start its download.
    if wanted and wanted.path.is_file() and counter_for(*choice).exact:
        return None
    command = f'DSH_HOME="{settings.home}" {wanted.command}' if wanted and wanted.on_hub else None
    return {"model": model.get("model"), "command": command}


def _edits(saved: Any, config: Json) -> Iterator[Json]:
    """The changes as DSH's operations, key by key, so that other keys keep their `!!js` code."""
    if not isinstance(saved, dict):
        yield {"op": "set", "path": [], "value": config}
        return
    yield from ({"op": "unset", "path": [key]} for key in saved if key not in config)
    for key, value in config.items():
        if key not in saved or _differ(saved[key], value):
            yield {"op": "set", "path": [key], "value": value}


def _differ(old: Any, new: Any) -> bool:
    """As `!=`, but a 1 that stood for true is a mistake, whose correction must be saved."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return any(_differ(old[key], new[key]) for key in old)
    return old != new or isinstance(old, bool) != isinstance(new, bool)


def _number(typed: Any) -> Any:
    """The number that was typed. Anything else is left for the settings' checks to refuse."""
    if not isinstance(typed, str):
        return typed
    if not _NUMBER.fullmatch(text := typed.strip()):
        return text
    return int(number) if (number := float(text)).is_integer() else number


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _percent(ratio: Any) -> Any:
    return round(100 * ratio, 6) if _is_number(ratio) else ratio
