"""Group lines that were printed from the same template."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter

from token_optimizer.reducers.signs import shapes

_TOKEN = re.compile(
    r"""(?:[^\s,，、：；。"'‘`]++|"[^"]*+"|(?<!\w)['‘`][^'’`]{0,200}+['’`]|["'‘`])++"""
)
_WORD = re.compile(r"(?!.*[a-z][A-Z])[\[(<]?/?[^\W\d_]+[\])>]?[:.!;]*")
_KEY = re.compile(r"\"?[^\W\d]+\"?[=:](?!:)|<[\w:-]+")
_SLOT = ""
_NOTHING = slice(0)
"""With two of these, `itemgetter` returns a tuple however few tokens there are."""
_RIVALS, _MOST_WORDINGS = 12, 8
_Words = set[tuple[int, str]]


@dataclass(eq=False)
class Family:
    """Rows of one template, and their tokens. `template` has "" for each value."""

    template: tuple[str, ...]
    tokens: dict[int, tuple[str, ...]]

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
    given, fixed = list(lines), cache(_fixed_part)

    @cache
    def parse(shape: str) -> tuple[tuple[str, ...], Callable[[str], tuple[str, ...]]]:
        """A template, and what takes the tokens out of any text of this shape."""
        tokens = list(_TOKEN.finditer(shape))
        template = tuple(fixed(token[0]) for token in tokens)
        return template, itemgetter(*(slice(*token.span()) for token in tokens), _NOTHING, _NOTHING)

    exact: dict[tuple[Hashable, tuple[str, ...]], dict[int, tuple[str, ...]]] = defaultdict(dict)
    parsed = map(parse, shapes([text for _, _, text in given]))
    for (row, kind, text), (template, tokens_of) in zip(given, parsed, strict=True):
        exact[kind, template][row] = tokens_of(text)[:-2]
    clusters: list[list[Family]] = []
    rivals: dict[Hashable, list[tuple[_Words, list[Family]]]] = defaultdict(list)
    for (kind, shape), members in sorted(exact.items(), key=lambda item: -len(item[1])):
        words = {(place, word) for place, word in enumerate(shape) if word}
        known = rivals[kind, len(shape)]
        near = known if len(known) <= 2 * _RIVALS else known[:_RIVALS] + known[-_RIVALS:]
        cluster = next((cluster for first, cluster in near if _alike(first, words)), None)
        if cluster is None:
            clusters.append(cluster := [])
            known.append((words, cluster))
        cluster.append(Family(shape, members))
    return [family for cluster in clusters for family in _merged(cluster)]


def _merged(cluster: list[Family]) -> list[Family]:
    """Merge similar families if there are many: the word that differs is then a value.

    A few are kept apart, as different messages.
    """
    if len(cluster) <= _MOST_WORDINGS:
        return cluster
    return [Family(cluster[0].template, {r: t for each in cluster for r, t in each.tokens.items()})]


def _fixed_part(token: str) -> str:
    """A plain word, or the name in `key=value` or `<tag>`. The rest are values."""
    match = _WORD.fullmatch(token) or _KEY.match(token)
    return match[0] if match else _SLOT


def _alike(first: _Words, other: _Words) -> bool:
    """Whether two shapes have at least half of their words in common, in the same places."""
    return 2 * len(first & other) >= max(len(first), len(other), 1)
