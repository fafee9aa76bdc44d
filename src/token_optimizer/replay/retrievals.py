"""Likely retrievals: the agent's next message quotes something that only cut text holds.

No model runs in a replay, so quoting is the only sign of need that there is.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

from token_optimizer.originals import excerpts
from token_optimizer.providers import chat
from token_optimizer.replay.logs.messages import tool_call
from token_optimizer.replay.logs.recording import Json
from token_optimizer.values import Node, Surface
from token_optimizer.values.messages import spill_id
from token_optimizer.values.results import RETRIEVAL_TOOLS

LEAST_LINE_CHARS = 20
_LEAST_NAME_CHARS = 7
_SEARCHED_TEXTS = 300
"""How many texts with a quote's rarest word to search, so that a call's cost stays bounded."""
PAGE_CHARS, _LEAD_CHARS = 8192, 2000
"""The size of a retrieved page, and how far before the quoted text it starts."""

_WORD = re.compile(r"\w+")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COMPOUND = re.compile(r"[^\W_]_[^\W_]|[a-z][A-Z][a-z]|^(?=.*\d)(?=.*[a-f])[\da-f]+$")
_FILE_NAME = re.compile(r"(?<=/)[\w-]{2,80}\.[a-z]{1,4}\b(?![./])")


def quotes(text: str) -> list[str]:
    """What nobody would write by chance: long lines, compound names, hashes and file names."""
    lines = (line.lstrip(" \t+-").rstrip() for line in text.split("\n"))
    words = (word for word in _WORD.findall(text) if len(word) >= _LEAST_NAME_CHARS)
    found = [line for line in lines if len(line) >= LEAST_LINE_CHARS]
    found += [*filter(_COMPOUND.search, words), *_FILE_NAME.findall(text)]
    return list(dict.fromkeys(found))


def readable(node: Node) -> str:
    """A node as the model reads it: without JSON's escapes or the terminal's colours."""
    pieces = [node.text]
    waiting: list[object] = [call.parsed for call in node.calls]
    while waiting:
        match waiting.pop():
            case str(text):
                pieces.append(text)
            case dict(fields):
                waiting += fields.values()
            case list(items):
                waiting += items
    return _COLOUR.sub("", "\n".join(pieces))


class _Index:
    """Texts by the words in them, so that finding a quote does not read the whole history."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self._by_word: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, text: str) -> str:
        """Index `text`. Returns the one copy of it that is kept, which compares quickly."""
        if text not in self._known:
            self._known[text] = text
            for word in set(_WORD.findall(text)):
                self._by_word[word].append(text)
        return self._known[text]

    def holders(self, quote: str) -> Iterator[str]:
        """The texts that hold `quote`, newest first."""
        lists = (self._by_word.get(word, []) for word in _WORD.findall(quote))
        newest = islice(reversed(min(lists, key=len, default=[])), _SEARCHED_TEXTS)
        return (text for text in newest if quote in text)


class _Shown:
    """A view of the surface: how many of its nodes show each text."""

    def __init__(self, index: _Index) -> None:
        self.counts: Counter[str] = Counter()
        self._index, self._texts = index, list[str]()

    def add(self, position: int, node: Node) -> None:
        self._texts.append(text := self._index.add(readable(node)))
        self.counts[text] += 1

    def rewind(self, position: int) -> None:
        self.counts.subtract(self._texts[position:])
        del self._texts[position:]


class Reader:
    """Stands in for the model: knows what the recording held, and what the request shows."""

    def __init__(self) -> None:
        self._index, self._numbers = _Index(), count(1)
        self._from_tools: set[str] = set()
        self._view = partial(_Shown, self._index)

    def remember(self, message: Json) -> None:
        """Take in a recorded message. Only calls and results can be retrieved."""
        if message["role"] == "tool" or message.get("tool_calls"):
            self._from_tools.add(self._index.add(readable(*chat.read(message))))

    def retrieval_before(self, reply: Json, request: Surface) -> list[Json]:
        """The calls and results that it takes to write `reply` after `request`. Often none."""
        shown = request.view(self._view).counts
        pages: list[tuple[str, int]] = []
        for quote in quotes(readable(*chat.read(reply))):
            source = self._hidden_source(quote, shown)
            if source and not any(quote in _page(*page) for page in pages):
                offset = min(source.find(quote) - _LEAD_CHARS, len(source) - PAGE_CHARS)
                pages.append((source, max(0, offset)))
        exchanges = [self._exchange(*page) for page in dict.fromkeys(pages)]
        asking = {"role": "assistant", "content": None, "tool_calls": [c for c, _ in exchanges]}
        return [asking, *(result for _, result in exchanges)] if exchanges else []

    def _hidden_source(self, quote: str, shown: Counter[str]) -> str | None:
        """The newest call or result that holds `quote`, unless the request shows it anywhere."""
        source = None
        for text in self._index.holders(quote):
            if shown[text]:
                return None
            source = source or (text if text in self._from_tools else None)
        return source

    def _exchange(self, source: str, offset: int) -> tuple[Json, Json]:
        arguments = json.dumps({"spillId": spill_id(source), "offset": offset})
        call = tool_call(f"likely_{next(self._numbers)}", RETRIEVAL_TOOLS[0], arguments)
        return call, {"role": "tool", "tool_call_id": call["id"], "content": _page(source, offset)}


def _page(source: str, offset: int) -> str:
    return excerpts.window(source, offset, PAGE_CHARS)
