"""JSON and JSON Lines: restated with each key once, and cut by path only to meet a budget."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, repeat
from typing import Any

from token_optimizer.reducers import calls, json_text, outliers, signs
from token_optimizer.reducers.json_text import Mark, cell, key_in_path, write
from token_optimizer.reducers.output import Output, Restated

_NAME_KEYS = ("name$", "title$", "path$|file$", "^id$|^key$", "id$", "")
_SHORT_LIST, _MANY_KEYS, _STRING_CHARS, _MOST_NAME_CHARS = 5, 40, 100, 120
_RESTATED_CHARS, _DEEPEST = 1_000_000, 100


def reduce_json(output: Output, budget: int | None) -> str | None:
    """Reduce text that is mostly JSON. A log in JSON Lines is left to the noise reducer."""
    text = output.text
    if _is_log(text) or (budget is None and len(text) > _RESTATED_CHARS):
        return None
    is_file = output.is_file or calls.names_file(output.arguments, ".json")
    if (is_file and budget is None) or not (found := output.once(_parsed)):
        return None
    before, after = text[: found.start].removeprefix("\ufeff"), text[found.end :].rstrip()
    try:
        if len(text) <= _RESTATED_CHARS:
            restated = Restated(before + write(found.value) + after)
            if budget is None or len(restated) <= budget:
                return restated
        assert budget is not None
        body = _cut(found.value, output.once(_rare_items), budget - len(before) - len(after))
    except RecursionError:
        return text
    return body and before + body + after


def _parsed(output: Output) -> json_text.Found | None:
    return json_text.find(output.text)


def _rare_items(output: Output) -> set[tuple[int, int]]:
    rare: set[tuple[int, int]] = set()
    found = output.once(_parsed)
    _find_rare([found.value] if found else [], rare)
    return rare


def _is_log(text: str) -> bool:
    lines = [line for line in text[:20_000].split("\n")[:20] if line.startswith('{"')]
    return len(lines) > 5 and all(map(signs.is_logged, lines[:-1]))


def _cut(value: Any, rare: set[tuple[int, int]], budget: int) -> str | None:
    """Write as much as fits: records' names first, then those with a rare value, then others."""
    for named in (True, False):
        best, low, high = None, 0, 0
        while not high or high - low > max(1, low // 8):
            scale = (low + high) // 2 if high else 4 * low or 1
            text = write(_Pruner(rare, scale, budget if named else 0).prune(value, ""))
            if len(text) > budget:
                high = scale
            elif text == best and scale > budget:
                break
            else:
                best, low = text, scale
        if best:
            return best
    return None


def _find_rare(column: Sequence[Any], rare: set[tuple[int, int]], depth: int = 0) -> set[int]:
    """Which of these values, all from one path, hold something that stands out among them.

    `rare` gains each container's `id`, with the position of the item in it that does.
    """
    if {dict, list}.isdisjoint(map(type, column)) or depth >= _DEEPEST:
        return _odd(column if depth < _DEEPEST else ())
    fields: dict[str, tuple[list[int], list[Any]]] = {}
    items: list[Any] = []
    owners: list[tuple[int, int]] = []
    scalars = list(column)
    for row, value in enumerate(column):
        if type(value) is dict and len(value) <= _MANY_KEYS:
            for key, item in value.items():
                rows, values = fields.get(key) or fields.setdefault(key, ([], []))
                rows.append(row)
                values.append(item)
            scalars[row] = "{}"
        elif type(value) in (dict, list):
            items += value.values() if type(value) is dict else value
            owners += zip(repeat(row), range(len(value)))
            scalars[row] = "[]" if value else "none"
    found = _odd(scalars)
    for rows, values in fields.values():
        found.update(rows[at] for at in _find_rare(values, rare, depth + 1))
        if len(rows) <= _SHORT_LIST and 20 * len(rows) < len(column):
            found.update(rows)
    for row, at in map(owners.__getitem__, _find_rare(items, rare, depth + 1) if items else ()):
        rare.add((id(column[row]), at))
        found.add(row)
    return found


def _odd(values: Sequence[Any]) -> set[int]:
    texts = [list(map(str, values))] if len(values) > _SHORT_LIST else []
    return outliers.standouts(texts) | outliers.kinds(texts)


class _Pruner:
    """Keeps each list's first `scale` items and its rare ones. `scale` also limits strings."""

    def __init__(self, rare: set[tuple[int, int]], scale: int, name_chars: int) -> None:
        self._rare, self._scale, self._name_chars = rare, scale, name_chars

    def prune(self, value: Any, path: str) -> Any:
        if isinstance(value, str) and len(value) > (width := _STRING_CHARS * self._scale) + 60:
            return Mark(f'{write(value[:width])[:-1]}[rest of path {path or "@"} omitted]"')
        if isinstance(value, list):
            pruned: list[Any] = []
            for kept, run in self._runs(value):
                if kept:
                    pruned += (self.prune(value[at], f"{path}[{at}]") for at in run)
                else:
                    pruned.append(self._gap(path, run, *_naming(value)))
            return pruned
        if not isinstance(value, dict):
            return value
        keys, members = list(value), dict[str, Any]()
        for kept, run in (
            self._runs(value) if len(value) > _MANY_KEYS else [(True, range(len(keys)))]
        ):
            if not kept:
                members[self._gap(f"values({path or '@'})", run, "keys", keys.__getitem__)] = None
            for key in keys[run.start : run.stop] if kept else ():
                members[key] = self.prune(value[key], f"{path}{'.' * bool(path)}{key_in_path(key)}")
        return members

    def _runs(self, items: Any) -> Iterator[tuple[bool, range]]:
        count = len(items)
        first = count if count <= max(_SHORT_LIST, self._scale + 1) else self._scale
        rare = (at for owner, at in self._rare if owner == id(items)) if first < count else ()
        kept, done = sorted({*range(first), *rare, *range(count)[-1:]}), 0
        for _, group in groupby(enumerate(kept), key=lambda pair: pair[1] - pair[0]):
            run = [at for _, at in group]
            if run[0] > done:
                yield False, range(done, run[0])
            yield True, range(run[0], done := run[-1] + 1)

    def _gap(self, path: str, run: range, key: str, name: Callable[[int], Any]) -> Mark:
        names = ""
        if key and self._name_chars:  # Each takes two characters at least, so more cannot fit.
            names = f"; {key}: " + ",".join(cell(name(at)) for at in run[: self._name_chars])
        return Mark(f"[path {path}[{run.start}:{run.stop}] omitted{names}]")


def _naming(records: list[Any]) -> tuple[str, Callable[[int], Any]]:
    """The key that tells the records apart, and how to read it from one of them."""
    sample = [json_text.leaves(each) for each in records[:30] if isinstance(each, dict)]
    distinct = [
        key
        for key, value in (sample[0] if sample else {}).items()
        if type(value) in (str, int) and len(str(value)) < _MOST_NAME_CHARS
        if len({str(each.get(key)) for each in sample}) > 0.8 * len(sample)
    ]
    fitting = (key for word in _NAME_KEYS for key in distinct if re.search(word, key[-1].lower()))
    chosen = next(fitting, ())

    def name(at: int) -> Any:
        value = records[at]
        for key in chosen:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    return ".".join(map(key_in_path, chosen)), name
