"""Addresses within the dashboard, and the part of a long list that one of them asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

T = TypeVar("T")


class NotFound(Exception):
    """The message is shown in place of the page."""


@dataclass(frozen=True)
class Rows(Generic[T]):
    """One page of a list."""

    shown: Sequence[T]
    start: int
    total: int
    links: Mapping[str, str]
    """The addresses of other pages, by their labels."""


@dataclass(frozen=True)
class Address:
    """The current page's URL. Every link carries the token, as a cookie would reach other ports."""

    path: str
    query: Mapping[str, str]

    def to(self, path: str, **query: object) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return f"{path}?{urlencode({'token': self.query['token'], **given})}"

    def varied(self, **changes: object) -> str:
        """This address with other values. None removes one."""
        return self.to(self.path, **{**self.query, **changes})

    def text(self, name: str) -> str:
        return self.query.get(name, "")

    def number(self, name: str) -> int:
        """A count from the query; 0 if it is absent or is not one."""
        value = self.text(name)
        return int(value) if value.isdecimal() and len(value) < 16 else 0

    def matches(self, *texts: str) -> bool:
        """Whether `texts` hold every word of the filter, in any letter case."""
        searched = " ".join(texts).casefold()
        return all(word in searched for word in self.text("filter").casefold().split())

    def paged(self, items: Sequence[T], name: str = "start", size: int = 30) -> Rows[T]:
        """The page of `items` that holds the one whose index the query has under `name`."""
        starts = range(0, max(1, len(items)), size)
        page = min(self.number(name) // size, len(starts) - 1)
        start = starts[page]
        return Rows(items[start : start + size], start, len(items), self.turns(name, starts, page))

    def turns(self, name: str, starts: Sequence[int], page: int) -> dict[str, str]:
        """The links that lead away from one of the pages that begin at `starts`."""
        last = len(starts) - 1
        targets = {"Start": 0, "Previous": page - 1, "Next": page + 1, "End": last}
        return {
            label: self.varied(**{name: starts[target]})
            for label, target in targets.items()
            if 0 <= target <= last and target != page
        }
