"""Group lines that were printed from the same template."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property

_TOKEN = re.compile(
    r"""(?:[^\s,，、：；。"'‘`]++|"[^"]*+"|(?<!\w)['‘`][^'’`]{0,200}+['’`]|["'‘`])++"""
)
_WORD = re.compile(r"(?!.*[a-z][A-Z])[\[(<]?/?[^\W\d_]+[\])>]?[:.!;]*")
_KEY = re.compile(r"\"?[^\W\d]+\"?[=:](?!:)|<[\w:-]+")
_SLOT = ""
_RIVALS = 12
_Words = set[tuple[int, str]]


@dataclass(eq=False)
class Family:
    """Rows of one template, and their tokens. `template` has "" for each value."""

    template: tuple[str, ...]
    tokens: dict[int, list[str]]

    @cached_property
    def rows(self) -> list[int]:
        """The rows, in order."""
        return sorted(self.tokens)

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        """The tokens at each position, in the order of `rows`."""
        return list(zip(*map(self.tokens.__getitem__, self.rows), strict=True))


def families(lines: Iterable[tuple[int, Hashable, str]]) -> list[Family]:
    """Group `(row, kind, text)` by template. Rows of different kinds never share a family."""
    fixed = cache(_fixed_part)
    exact: dict[tuple[Hashable, tuple[str, ...]], dict[int, list[str]]] = defaultdict(dict)
    for row, kind, text in lines:
        tokens = _TOKEN.findall(text)
        exact[kind, tuple(map(fixed, tokens))][row] = tokens
    found: list[Family] = []
    rivals: dict[Hashable, list[tuple[_Words, Family]]] = defaultdict(list)
    for (kind, shape), members in sorted(exact.items(), key=lambda item: -len(item[1])):
        words = {(place, word) for place, word in enumerate(shape) if word}
        known = rivals[kind, len(shape)]
        near = known if len(known) <= 2 * _RIVALS else known[:_RIVALS] + known[-_RIVALS:]
        family = next((family for first, family in near if _alike(first, words)), None)
        if family is None:
            found.append(Family(shape, members))
            known.append((words, found[-1]))
        else:
            family.tokens.update(members)
    return found


def _fixed_part(token: str) -> str:
    """A plain word, or the name in `key=value` or `<tag>`. The rest are values."""
    match = _WORD.fullmatch(token) or _KEY.match(token)
    return match[0] if match else _SLOT


def _alike(first: _Words, other: _Words) -> bool:
    """Whether two shapes have at least half of their words in common, in the same places."""
    return 2 * len(first & other) >= max(len(first), len(other), 1)
