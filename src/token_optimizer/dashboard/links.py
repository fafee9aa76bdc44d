"""Addresses within the dashboard, and the parts of a page that are made of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlencode

from token_optimizer.dashboard.markup import Html, tag

ROWS = 30
T = TypeVar("T")


class NotFound(Exception):
    """The message is shown in place of the page."""


@dataclass(frozen=True)
class Address:
    """Where the reader is. The token travels in every link, as a cookie would reach other ports."""

    path: str
    query: Mapping[str, str]

    def to(self, label: str, path: str, **query: object) -> Html:
        return tag("a", label, href=f"{path}?{urlencode({'token': self.query['token'], **query})}")

    def varied(self, label: str, **changes: object) -> Html:
        return self.to(label, self.path, **{**self.query, **changes})

    def number(self, name: str) -> int:
        """A count from the query; 0 if it is absent or is not one."""
        value = self.query.get(name, "")
        return int(value) if value.isdecimal() and len(value) < 16 else 0

    def paged(self, items: Sequence[T]) -> tuple[Sequence[T], Html | None]:
        """One page of `items`, which are newest first, and the links to its neighbours."""
        start = min(self.number("start"), max(0, len(items) - 1))
        end = min(start + ROWS, len(items))
        pager = tag(
            "p",
            tag("span", f"{start + 1:,} to {end:,} of {len(items):,}", class_="quiet"),
            self.varied("Newer", start=max(0, start - ROWS)) if start else None,
            self.varied("Older", start=end) if end < len(items) else None,
            class_="pager",
        )
        return items[start:end], pager if end - start < len(items) else None
