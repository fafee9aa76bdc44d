"""Reading and writing JSON so that no value changes: `9.90` stays `9.90`."""

from __future__ import annotations

import json
import re
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from token_optimizer.reducers.escapes import sendable

_OPENING = re.compile(r"(?m)^\ufeff?(?=[\[{]\s*[\"\[{\d-])")
_SPACE = re.compile(r"\s*+(?=[\[{])")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_PLAIN = re.compile(
    r'(?!(?:true|false|null|NaN|-?Infinity|-?\d[\d.eE+-]*)\Z)[^\s"\[{,][^\0-\x1f",]*(?<!\s)'
)
_LEAST_ROWS, _MOST_COLUMNS, _DEEPEST_KEY = 4, 20, 3
_ABSENT = object()
LARGEST = 16_000_000

# JMESPath tells a number by the name of its type.
_Spelled = type(
    "float", (float,), {"__slots__": ["spelling"], "__repr__": lambda self: self.spelling}
)


class Mark(str):
    """A gap's mark, written without quotes in place of a value, or of several members as a key."""


class Found(NamedTuple):
    value: Any
    """The parsed value, or a list of them where several follow each other, as in JSON Lines."""
    start: int
    end: int


def find(text: str) -> Found | None:
    """The JSON that makes up most of the text, which may follow a header."""
    openings = _OPENING.finditer(text, 0, 3000) if len(text) <= LARGEST else iter(())
    for opening, _ in zip(openings, range(3), strict=False):
        values, start, end = [], opening.end(), opening.end()
        while following := _SPACE.match(text, end):
            try:
                value, end = _DECODER.raw_decode(text, following.end())
            except (ValueError, RecursionError):
                break
            values.append(value)
        if end - start >= 0.7 * len(text):
            return Found(values if len(values) > 1 else values[0], start, end)
    return None


def write(value: Any, tables: bool = True) -> str:
    """Write JSON without spaces, and with each list of similar records as a table."""
    if isinstance(value, str):
        return value if isinstance(value, Mark) else sendable(encode_basestring(value))
    if isinstance(value, dict):
        members = (
            key if isinstance(key, Mark) else f"{write(key)}:{write(item, tables)}"
            for key, item in value.items()
        )
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return (tables and _table(value)) or f"[{','.join(write(item, tables) for item in value)}]"
    return repr(value) if type(value) in (int, _Spelled) else json.dumps(value)


def cell(value: Any) -> str:
    """Write a table cell. Text is unquoted where it cannot be taken for anything else."""
    if type(value) is str and _PLAIN.fullmatch(value) and sendable(value) == value:
        return value
    return "" if value is _ABSENT else write(value, tables=False)


def key_in_path(key: str) -> str:
    return key if _NAME.fullmatch(key) else write(key)


def leaves(record: dict[str, Any], above: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """A record's values, by the keys that lead to them."""
    found = {}
    for key, value in record.items():
        if isinstance(value, dict) and 0 < len(value) < _MOST_COLUMNS and len(above) < _DEEPEST_KEY:
            found.update(leaves(value, (*above, key)))
        else:
            found[*above, key] = value
    return found


def _table(items: list[Any]) -> str | None:
    """Write records as a table, or return None if it would be too wide or sparse to read."""
    records = [item for item in items if not isinstance(item, Mark)]
    if len(records) < _LEAST_ROWS or not all(isinstance(each, dict) for each in records):
        return None
    flat = list(map(leaves, records))
    keys = list(dict.fromkeys(key for record in flat for key in record))
    is_sparse = sum(map(len, flat)) < 0.7 * len(keys) * len(flat)
    if is_sparse or any(isinstance(part, Mark) for key in keys for part in key):
        return None
    columns = {key: [cell(record.get(key, _ABSENT)) for record in flat] for key in keys}
    names = {key: ".".join(map(key_in_path, key)) for key in keys}
    is_whole = len(records) == len(items)
    same = [key for key in keys if is_whole and len(set(columns[key])) == 1]
    if not 0 < len(varying := [key for key in keys if key not in same]) <= _MOST_COLUMNS:
        return None
    stated = ", ".join(f"{names[key]}:{write(flat[0][key], tables=False)}" for key in same)
    head = f"[{f'{len(items)} ' * is_whole}records{f'; each has {stated}' * bool(same)}; columns:"
    rows = map(",".join, zip(*map(columns.__getitem__, varying), strict=True))
    body = (item if isinstance(item, Mark) else next(rows) for item in items)
    return "\n".join([head, ",".join(map(names.__getitem__, varying)), *body, "]"])


def _number(spelling: str) -> Any:
    number: Any = _Spelled(spelling)
    number.spelling = spelling
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated, so one of its values would be lost")
    return members


_DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object)
