"""JSON and JSON Lines: keys stated once, and the records that failed or stand out.

Values are copied from the source, never written anew, so numbers and escapes keep their spelling.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.gaps import Places, similar
from token_optimizer.reducers.output import Output

# Numbers stay text, marked as bytes so that they are not taken for strings.
_decode = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode).raw_decode
_OPENING = re.compile(r"(?m)^\ufeff?(?=[\[{]\s*[\"\[{\d])")
_BETWEEN = re.compile(r"[\s,:]*")
_LINE_END = re.compile(r",?[ \r]*\n")
_FAILURE_KEY = re.compile(r"(?i)err|fail|exception|fatal")
_SUCCESS_KEY = re.compile(r"(?i)ok|success|passed|healthy|valid|ready")
_NAME_KEY = re.compile(r"(?i)(?:^|\.)(?:name|title|package|path|\(?key\)?)$")
_TEXT_KEY = re.compile(r"(?i)(?:^|\.)(?:body|text|content|comment)$")
_TIMED_KEY = re.compile(r"(?i)duration|elapsed|latency")
_LEADING_KEY = re.compile(r"(?i)(?:name|title|version|status|state|number|identifier)$|^id$")
_LARGEST, _DEEPEST = 600_000, 12
_KEY, _ITEMS, _FEW_KEYS = "(key)", "(items)", 20
_FEW, _MOST_NAMES, _MOST_FAILED = 8, 150, 30


class _Node(NamedTuple):
    value: Any
    start: int
    end: int


def reduce_json(output: Output, budget: int | None) -> str | None:
    """Takes text that is mostly JSON values. Larger or broken JSON is left to be read as rows."""
    text = output.text
    opening = _OPENING.search(text, 0, 2000)
    if not opening or len(text) > _LARGEST:
        return None
    nodes = list(_values(text, opening.end()))
    if not nodes or nodes[-1].end - nodes[0].start < 0.7 * len(text):
        return None
    if len(nodes) == 1 and _wraps_text(nodes[0]):
        return None
    for width in (4000, 400, 60):
        writer = _Writer(text, width)
        body = writer.items(nodes, 0, "\n") if len(nodes) > 1 else writer.write(nodes[0], 0)
        reduced = text[: nodes[0].start] + body + text[nodes[-1].end :]
        if budget is None or len(reduced) <= budget:
            return reduced
    return None


def _wraps_text(node: _Node) -> bool:
    """Whether this is only an envelope around a program's output."""
    return isinstance(node.value, dict) and any(
        key in {"output", "stdout", "stderr", "logs"}
        and isinstance(value, str)
        and len(value) > (node.end - node.start) / 2
        for key, value in node.value.items()
    )


def _values(text: str, at: int) -> Iterator[_Node]:
    """The values that follow one another from `at`. In an object these are keys and values."""
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text[start : start + 1] in "]}":
            return
        try:
            value, at = _decode(text, start)
        except (ValueError, RecursionError):
            return
        yield _Node(value, start, at)


class _Writer:
    """Writes values without spacing, strings up to `width`, and long arrays as tables."""

    def __init__(self, text: str, width: int) -> None:
        self._text, self._width, self._places = text, width, Places(text)

    def write(self, node: _Node, depth: int) -> str:
        if not isinstance(node.value, dict | list):
            return self._scalar(node)
        if depth > _DEEPEST:
            return self._gap(node, node)
        inner = self._inside(node)
        if isinstance(node.value, list):
            return f"[{self.items(inner, depth + 1, ',')}]"
        keys, values = inner[::2], inner[1::2]
        if len(keys) >= _FEW_KEYS and _alike(values):
            named = zip(keys, values, strict=True)
            records = [
                _Node({_KEY: key.value, **_members(value.value)}, key.start, value.end)
                for key, value in named
            ]
            return "{" + self._table(records, depth + 1) + "}"
        pairs = zip(keys, values, strict=True)
        members = (f"{self._scalar(key)}:{self.write(value, depth + 1)}" for key, value in pairs)
        return "{" + ",".join(members) + "}"

    def items(self, nodes: list[_Node], depth: int, comma: str) -> str:
        if len(nodes) >= _FEW and all(isinstance(node.value, dict) for node in nodes):
            return self._table(nodes, depth)
        rows = range(len(nodes))
        if len(nodes) > _MOST_NAMES:
            column = [self._text[node.start : node.end] for node in nodes]
            shown = sorted({*rows[:20], rows[-1], *outliers.standouts([column])})
        else:
            shown = list(rows)
        return comma.join(self._with_gaps(nodes, {i: self.write(nodes[i], depth) for i in shown}))

    def _table(self, nodes: list[_Node], depth: int) -> str:
        flat = [_flatten(node.value) for node in nodes]
        columns = _columns(flat)
        keys = list(columns)
        same = [key for key in keys if len(set(columns[key])) == 1]
        varying = {key: column for key, column in columns.items() if key not in same}
        failed = _failed(varying)
        examples = {i for alike in failed for i in (alike if len(alike) <= 12 else alike[:2])}
        whole = set(sorted(examples)[:_MOST_FAILED]) | _with_odd_children(
            [node.value for node in nodes]
        )
        picked, listed = _picked(varying, len(nodes))
        chosen = _chosen(varying, max(40, min(self._width, 3000 // len(nodes))) if listed else 400)
        first = self._leaves(nodes[0])
        stated = [key for key in same if key in first and first[key].end - first[key].start < 100]
        rows = {i: self.write(nodes[i], depth) for i in whole}
        for i in picked - whole:
            leaves = self._leaves(nodes[i])
            cells = (self.write(leaves[key], depth) if key in leaves else "" for key in chosen)
            rows[i] = ",".join(cells)
        counts = {alike[0]: len(alike) - 1 for alike in failed if not rows.keys() >= set(alike)}
        rows |= {i: rows[i] + similar(more) for i, more in counts.items() if i in rows}
        head = f"[{len(nodes)} records in {self._name(nodes[0], nodes[-1])}"
        if stated:
            head += "; all have " + ",".join(f"{k}:{self.write(first[k], depth)}" for k in stated)
        if left := [key for key in keys if key not in stated and key not in chosen]:
            head += "; rows omit " + ",".join(left[:12]) + ",…" * (len(left) > 12)
        lines = [f"{head}]", ",".join(chosen), *self._with_gaps(nodes, dict(sorted(rows.items())))]
        return "\n".join(["", *lines, ""] if depth else lines)

    def _inside(self, node: _Node) -> list[_Node]:
        """A container's items, or the key and value of an object's member."""
        if self._text[node.start] == '"':
            return list(islice(_values(self._text, node.start), 2))
        return list(_values(self._text, node.start + 1))

    def _leaves(self, node: _Node, prefix: str = "") -> dict[str, _Node]:
        """The nodes of what `_flatten` finds."""
        if self._text[node.start] == '"':
            key, value = self._inside(node)
            is_list = isinstance(value.value, list)
            return {_KEY: key, **({_ITEMS: value} if is_list else self._leaves(value))}
        inner, found = self._inside(node), {}
        for key, child in zip(inner[::2], inner[1::2], strict=True):
            if _opens(child.value, prefix):
                found.update(self._leaves(child, f"{prefix}{key.value}."))
            else:
                found[prefix + key.value] = child
        return found

    def _with_gaps(self, nodes: list[_Node], shown: dict[int, str]) -> Iterator[str]:
        following = 0
        for i in (*shown, len(nodes)):
            if i > following:
                yield self._gap(nodes[following], nodes[i - 1])
            if i in shown:
                yield shown[i]
            following = i + 1

    def _scalar(self, node: _Node) -> str:
        if node.end - node.start <= self._width + 40:
            return self._text[node.start : node.end]
        text, cut, last = self._text, node.start + self._width, node.end - 1
        return text[node.start : cut] + self._places.gap(cut, last) + text[last]

    def _gap(self, first: _Node, last: _Node) -> str:
        return f"[{self._name(first, last)} omitted]"

    def _name(self, first: _Node, last: _Node) -> str:
        """Their lines if they have them to themselves, or else their offsets."""
        before = self._text[max(0, first.start - 100) : first.start]
        start = first.start - (len(before) - len(before.rstrip(" \t")))
        after = _LINE_END.match(self._text, last.end)
        return self._places.name(start, after.end() if after else last.end)


def _alike(nodes: list[_Node]) -> bool:
    """Whether these are records of one kind, as in an object that maps ids to records."""
    if not all(isinstance(node.value, dict | list) for node in nodes):
        return False
    return bool(set.intersection(*(set(_members(node.value)) for node in nodes[1:])))


def _members(value: dict[str, Any] | list[Any]) -> dict[str, Any]:
    return value if isinstance(value, dict) else {_ITEMS: value}


def _opens(value: Any, prefix: str) -> bool:
    return isinstance(value, dict) and bool(value) and prefix.count(".") < 2


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """A record's values as text, under dotted keys."""
    found = {}
    for key, value in record.items():
        if isinstance(value, bytes):
            found[prefix + key] = value.decode()
        elif _opens(value, prefix):
            found.update(_flatten(value, f"{prefix}{key}."))
        else:
            found[prefix + key] = repr(value)
    return found


def _columns(records: list[dict[str, str]]) -> dict[str, list[str]]:
    keys = list(dict.fromkeys(key for record in records for key in record))[:200]
    return {key: [record.get(key, "") for record in records] for key in keys}


def _with_odd_children(records: list[dict[str, Any]]) -> set[int]:
    """Where records hold lists of records, those with a child that stands out among them all."""
    found = set()
    for key in list(records[0])[:200]:
        children = [
            (i, child)
            for i, record in enumerate(records)
            if isinstance(record.get(key), list)
            for child in record[key]
            if isinstance(child, dict)
        ]
        if len(children) >= _FEW:
            columns = _columns([_flatten(child) for _, child in children])
            odd = {0} | outliers.standouts(columns.values())
            found.update(sorted({children[row][0] for row in odd})[:_FEW])
    return found


def _picked(columns: dict[str, list[str]], count: int) -> tuple[set[int], bool]:
    """The rows to show, and whether that is all of them because each names a different thing."""
    events = any(map(_TIMED_KEY.search, columns))
    if (
        count <= _MOST_NAMES
        and not events
        and any(
            (_NAME_KEY.search(key) or _TEXT_KEY.search(key)) and outliers.names_things(column)
            for key, column in columns.items()
        )
    ):
        return set(range(count)), True
    values = columns.values()
    return {0, 1, count - 1, *outliers.kinds(values), *outliers.standouts(values)}, False


def _chosen(columns: dict[str, list[str]], room: int) -> list[str]:
    """The keys whose values fit a row of about `room` characters: names first, then the short."""
    widths = {key: 1 + sum(map(len, column)) / len(column) for key, column in columns.items()}
    chosen, used = set(), 0.0
    for key in sorted(widths, key=lambda key: (not _LEADING_KEY.search(key), widths[key])):
        if _TEXT_KEY.search(key) or _NAME_KEY.search(key):
            chosen.add(key)
        elif used + widths[key] + 3 <= room:
            chosen.add(key)
            used += widths[key] + 3
    return [key for key in columns if key in chosen]


def _failed(columns: dict[str, list[str]]) -> list[list[int]]:
    """The records that report a failure, grouped by what they say."""
    rows: dict[str, list[int]] = {}
    for key, column in columns.items():
        bad = {value for value in set(column) if _reports_failure(key, value)}
        for i, value in enumerate(column if bad else ()):
            if value in bad:
                rows.setdefault(key + signs.without_numbers(value), []).append(i)
    return list(rows.values())


def _reports_failure(key: str, value: str) -> bool:
    if value in {"", "None", "0", "''", "[]", "{}"} or _NAME_KEY.search(key):
        return False
    if value == "False":
        return _SUCCESS_KEY.fullmatch(key.rpartition(".")[2]) is not None
    if _FAILURE_KEY.search(key):
        return True
    if value.startswith(("[{", "{")):
        return re.search(r"(?i)'(?:failed|error|failure)'[,}]", value) is not None
    return len(value) < 300 and (
        signs.failing(value) or bool(signs.LOCATION.match(value.lstrip("' ")))
    )
