"""Reading a copy of a reply as it passes: its usage, and the retrievals that it asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from token_optimizer.providers.format import Wire
from token_optimizer.proxy import codings
from token_optimizer.values.results import is_retrieval

_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{12}")


def ids_in(arguments: str) -> list[str]:
    """The first 12 hex digits of each id in a retrieval's arguments."""
    return _ID.findall(arguments)


class Reply:
    """Parses a reply chunk by chunk. It skips what it cannot read, and never raises."""

    def __init__(self, wire: Wire, headers: Mapping[str, str]) -> None:
        self.usage: dict[str, Any] = {}
        self.has_ended = False
        self._wire = wire
        self._unpack = codings.stream_unpacker(headers.get("content-encoding", "").lower())
        # ChatGPT's streams come with no content type.
        self._is_stream = "json" not in headers.get("content-type", "")
        self._unread: bytearray | None = bytearray()
        self._calls: dict[Any, list[str]] = {}
        self._ids: list[str] = []

    def feed(self, chunk: bytes, is_last: bool) -> list[str]:
        """Read one chunk. Returns the ids that it asks to retrieve."""
        known = len(self._ids)
        try:
            for event in self._events(chunk, is_last):
                self._take(event)
        except codings.ERRORS:
            self._unread = None
        self.has_ended |= is_last
        return self._ids[known:]

    def _events(self, chunk: bytes, is_last: bool) -> list[bytearray]:
        if (unread := self._unread) is None or len(unread) > codings.MAX_BODY_BYTES:
            return []
        unread += (chunk := self._unpack(chunk))
        if not self._is_stream:
            return [unread] * is_last
        if b"\n" not in chunk:
            return []
        *lines, self._unread = unread.split(b"\n")
        return [line[5:].strip() for line in lines if line.startswith(b"data:")]

    def _take(self, event: bytearray) -> None:
        self.has_ended |= event == b"[DONE]"
        try:
            part = self._wire.read_reply(msgspec.json.decode(event))
            self.usage |= {k: v for k, v in (part.usage or {}).items() if v is not None}
            self.has_ended |= part.is_last
            for which, name, arguments in part.calls:
                call = self._calls.setdefault(which, ["", ""])
                call[0] += name
                if is_retrieval(call[0]):
                    call[1] += arguments
                    self._ids += [each for each in ids_in(call[1]) if each not in self._ids]
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            pass
