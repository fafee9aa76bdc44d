"""Group lines that were printed from the same template."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from operator import eq

_TOKEN = re.compile(
    r"""(?:[^\s,，、：；。"'‘`]++|"[^"]*+"|(?<!\w)['‘`][^'’`]{0,200}+['’`]|["'‘`])++"""
)
_WORD = re.compile(r"[\[(<]?/?[^\W\d_]+[\])>]?[:.!;]*|[^\w\"']+")
_KEY = re.compile(r"\"?[^\W\d]+\"?[=:](?!:)")
_SLOT = ""
_RIVALS = 12


@dataclass
class Family:
    """Rows of one template, and their tokens. `template` has "" where they vary."""

    template: tuple[str, ...]
    tokens: dict[int, list[str]] = field(default_factory=dict)

    @property
    def rows(self) -> list[int]:
        """The rows, in order."""
        return sorted(self.tokens)

    @property
    def columns(self) -> list[tuple[str, ...]]:
        """The tokens at each position, in the order of `rows`."""
        return list(zip(*map(self.tokens.__getitem__, self.rows), strict=True))

    @property
    def worded(self) -> bool:
        """Whether the rows share a word. If not they are a bare list, not a message."""
        return any(character.isalpha() for word in self.template for character in word)


def families(lines: Iterable[tuple[int, Hashable, str]]) -> list[Family]:
    """Group `(row, kind, text)` by template. Rows of different kinds never share a family."""
    fixed = cache(_fixed_part)
    exact: dict[tuple[Hashable, tuple[str, ...]], dict[int, list[str]]] = defaultdict(dict)
    for row, kind, text in lines:
        tokens = _TOKEN.findall(text)
        exact[kind, tuple(map(fixed, tokens))][row] = tokens
    rivals: dict[Hashable, list[Family]] = defaultdict(list)
    for (kind, shape), members in sorted(exact.items(), key=lambda item: -len(item[1])):
        known = rivals[kind, len(shape)]
        near = known if len(known) <= 2 * _RIVALS else known[:_RIVALS] + known[-_RIVALS:]
        family = next((family for family in near if _alike(family.template, shape)), None)
        if family is None:
            known.append(Family(shape, members))
        else:
            pairs = zip(family.template, shape, strict=True)
            family.template = tuple(a if a == b else _SLOT for a, b in pairs)
            family.tokens.update(members)
    return [family for known in rivals.values() for family in known]


def _fixed_part(token: str) -> str:
    """A plain word, or the key of `key=value`. Numbers, paths and quotations are values."""
    match = _WORD.fullmatch(token) or _KEY.match(token)
    return match[0] if match else _SLOT


def _alike(template: tuple[str, ...], shape: tuple[str, ...]) -> bool:
    """Whether a shape has most of a template's words, and few words of its own."""
    words = len(template) - template.count(_SLOT)
    shared = sum(
        map(eq, filter(None, template), (b for a, b in zip(template, shape, strict=True) if a))
    )
    own = len(shape) - shape.count(_SLOT) - shared
    return shared > 0 and 2 * shared >= words and own <= shared
