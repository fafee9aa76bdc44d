"""The arguments of `retrieve_spill`, and the part of an original that they choose."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from token_optimizer.originals import excerpts
from token_optimizer.originals.excerpts import Document
from token_optimizer.reducers import json_text
from token_optimizer.reducers.escapes import sendable
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.pipeline import reduce

MAX_CHARS = 44_000
"""The most characters in one reply. Claude Code passes on 45,000 from a tool, others more."""
MAX_QUERY_CHARS = 256
_SEARCH_CHARS = 8000
_RESTATED_CHARS = 1_000_000
_MOST_COPIES = 400


class BadSelection(ValueError):
    """The retrieval's arguments are wrong. The message says what to send instead."""


@dataclass(frozen=True)
class Selection:
    """Which part to show. Zero and empty mean "not given", since models fill in every field."""

    query: str = ""
    path: str = ""
    start_line: int = 0
    end_line: int = 0
    offset: int = 0
    limit: int = 0
    is_window: bool = False
    """Whether an offset, even 0, was the only thing given to choose by."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Selection:
        given = {key for key, value in arguments.items() if value is not None} - {"spillId"}
        first, last, offset, limit = (
            whole_number(arguments, name) for name in ("startLine", "endLine", "offset", "limit")
        )
        if 0 < last < first:
            raise BadSelection("endLine must not be before startLine")
        query, path = _short_text(arguments, "query"), _short_text(arguments, "path")
        return cls(query, path, first, last, offset, limit, given == {"offset"})

    def excerpt(self, original: Document) -> str:
        if self.path:
            return self._by_path(original)
        document, limit = original.readable, min(self.limit or MAX_CHARS, MAX_CHARS)
        if self.query:
            return self._search(document, limit if self.limit else _SEARCH_CHARS)
        if not self.limit:  # Hosts count bytes or tokens, and other scripts take more of both.
            start = self.offset or document.start_of(self.start_line)
            sample = document.text[start : start + limit]
            limit = limit * len(sample) // len(sample.encode(errors="replace")) if sample else limit
        if (self.start_line or self.end_line) and self.offset <= document.start_of(self.start_line):
            return excerpts.lines(document, self.start_line or 1, self.end_line or None, limit)
        if document is not original and not (self.offset or self.limit or self.is_window):
            return excerpts.lines(document, 1, None, limit, numbered=False)
        return excerpts.window(original.text, self.offset, limit)

    def _search(self, document: Document, limit: int) -> str:
        start = max(self.offset, document.start_of(self.start_line))
        end = document.start_of(self.end_line + 1) if self.end_line else None
        reply = excerpts.search(document, self.query, start, limit, end)
        if not reply.startswith("No match") or start or end or len(document.text) > _RESTATED_CHARS:
            return reply
        # The model may be quoting a table's row, or a page's text, as it was restated.
        restated = Document(found.text if (found := reduce(Output(document.text))) else "")
        if next(restated.find(self.query), None) is None:
            return reply
        reply = excerpts.search(restated, self.query, 0, limit)
        rows = reply.partition("\n")[2]
        return f"Found only in the restated text, whose lines are not the original's:\n{rows}"

    def _by_path(self, original: Document) -> str:
        if not (found := json_text.find(original.text) or json_text.find(original.readable.text)):
            raise BadSelection(
                f"path needs JSON of at most {json_text.LARGEST} characters, and this text is not "
                "that; use query or startLine"
            )
        value = _selected(found.value, self.path)
        if value in (None, []):
            hint = f"The top level has {_outline(found.value)}."
            return f"The path gives {json_text.write(value)}. {hint}"
        text = value if isinstance(value, str) else json_text.write(value)
        reply = replace(self, path="").excerpt(Document(sendable(text)))
        return reply.replace("\n", f" They are of path {self.path}:\n", 1)


def whole_number(arguments: Mapping[str, Any], name: str) -> int:
    """An integer argument; 0 where it is absent or negative."""
    value = arguments.get(name)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | None):
        raise BadSelection(f"{name} must be an integer, such as 100, or be left out")
    return min(max(0, value or 0), 2**53)


def _short_text(arguments: Mapping[str, Any], name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str | None) or len(value or "") > MAX_QUERY_CHARS:
        raise BadSelection(f"{name} must be a string of at most {MAX_QUERY_CHARS} characters")
    return value or ""


def _selected(value: Any, path: str) -> Any:
    import jmespath

    try:
        # Models also write the root as JSONPath and jq do.
        parsed = jmespath.compile(path.strip().removeprefix("$").removeprefix(".") or "@")
        if _copies(parsed.parsed) > _MOST_COPIES:
            raise BadSelection("path makes too many copies of each value; select fewer")
        return parsed.search(value)
    except BadSelection:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        problem = str(error).partition("\n")[0][:200].rstrip(":")
        example = "such as data[?status=='failed'].id or data[?total > `10`].{id: id, total: total}"
        raise BadSelection(f"path is JMESPath, {example} ({problem})") from None


def _copies(node: Any) -> int:
    """How many times a path can multiply its input, as `[@,@][]` does each time that it is used."""
    if not isinstance(node, dict):
        return 1
    counts = list(map(_copies, node["children"]))
    if node["type"].startswith("multi_select") or node["type"] == "function_expression":
        return max(1, sum(counts))
    product = 1
    for count in counts:
        product *= count
    return product


def _outline(value: Any) -> str:
    if isinstance(value, dict):
        return f"the keys {', '.join(map(json_text.key_in_path, list(value)[:30]))[:1000]}"
    return f"a list of {len(value)}; start the path with [ as in [0] or [?id==`7`]"
