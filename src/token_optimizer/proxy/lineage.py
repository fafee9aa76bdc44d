"""Finding the session that a request continues, or the one that it branches from.

A *landmark* is a digest of one of the model's replies, together with the conversation's opening.
Each request leaves its newest landmark in the log. A later history that holds that reply is thereby
known to come from that session, even under another name or token, or with no name at all.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice, takewhile
from typing import Any

from token_optimizer.errors import LogError
from token_optimizer.providers.format import Format
from token_optimizer.proxy.callers import Caller, digest
from token_optimizer.values import Log

_LOOK_BACK = 4


@dataclass
class Place:
    """Where a request belongs."""

    id: str
    parent: str | None = None
    fork: bool = False
    is_new: bool = False
    aliases: list[str] = field(default_factory=list)
    """The lookup keys for the session to record, so that the next request finds it."""


class Lineage:
    def __init__(self, log: Log, caller: Caller) -> None:
        self._log, self._caller = log, caller

    def existing(self, conversation: str) -> str | None:
        """The session of a conversation that the caller has named before."""
        if not conversation:
            return None
        if self._log.record(own := self._id(conversation)):
            return own
        return self._log.session_of_reply(self._alias("name", conversation))

    def place(self, format: Format, messages: Sequence[Any]) -> Place:
        caller, (opening, landmarks) = self._caller, _landmarks(format, messages)
        place = Place(self._id(caller.conversation or opening))
        with suppress(LogError):  # A session that is in memory still has its decisions.
            find = self._named if caller.conversation else self._unnamed
            place = find(opening, landmarks)
        newest = (landmarks or [opening])[0]
        # A fork leaves its source's landmark alone, so that forks do not form chains.
        if not (place.fork and self._holder([newest])):
            place.aliases.append(self._alias("landmark", newest))
        if caller.account:
            place.aliases.append(self._for_any_token(newest))
        return place

    def _named(self, opening: str, landmarks: list[str]) -> Place:
        name = self._caller.conversation
        if known := self.existing(name):
            return Place(known)
        if refreshed := self._refreshed([*landmarks, opening]):
            return Place(refreshed, aliases=[self._alias("name", name)])
        if found := self._holder(landmarks):
            return Place(self._id(name), found[0], fork=True, is_new=True)
        return Place(self._id(name), self.existing(self._caller.parent), is_new=True)

    def _unnamed(self, opening: str, landmarks: list[str]) -> Place:
        """Place a request that names no conversation.

        Of two histories that continue from one landmark, the first keeps the session.
        """
        newest = (landmarks or [opening])[0]
        if (found := self._holder([*landmarks, opening])) is None:
            if refreshed := self._refreshed(landmarks):
                return Place(refreshed)
            return Place(self._id(newest), is_new=True)
        session, landmark = found
        if self._log.session_of_reply(passed := digest("passed", session, landmark)) is None:
            return Place(session, aliases=[passed] * (landmark != newest))
        fork = landmark != opening
        return Place(self._id(digest(session, newest)), session if fork else None, fork, True)

    def _holder(self, landmarks: Sequence[str]) -> tuple[str, str] | None:
        """The caller's session that left the first known landmark, and that landmark."""
        for landmark in landmarks:
            with suppress(LogError):
                if session := self._log.session_of_reply(self._alias("landmark", landmark)):
                    return session, landmark
        return None

    def _refreshed(self, landmarks: Sequence[str]) -> str | None:
        """The session that this history continues under a refreshed token, if any.

        The history must have grown since. Sending the same history again proves nothing.
        """
        aliases = map(self._for_any_token, landmarks[1:] if self._caller.account else ())
        return next(filter(None, map(self._log.session_of_reply, aliases)), None)

    def _alias(self, kind: str, value: str) -> str:
        return digest(kind, self._caller.identity, value)

    def _for_any_token(self, landmark: str) -> str:
        return digest("token", self._caller.account, self._caller.conversation, landmark)

    def _id(self, name: str) -> str:
        """A session id. It includes the start of the client's own name, so a user can tell it."""
        start = re.sub(r"[^A-Za-z0-9_-]", "", name)[:8]
        return f"{self._caller.client}-{start}-{self._alias('session', name)[:16]}"


def _landmarks(format: Format, messages: Sequence[Any]) -> tuple[str, list[str]]:
    """The opening's digest, and the landmarks of the last few replies, newest first."""
    nodes = (node for message in messages for node in format.read(message))
    before = takewhile(lambda node: node.role != "assistant", nodes)
    opening = digest([node.text for node in before if node.role == "user"])

    def newest_first() -> Iterator[str]:
        nodes = (node for message in reversed(messages) for node in format.read(message))
        for is_reply, reply in groupby(nodes, lambda node: node.role == "assistant"):
            if is_reply:
                said = [[call.id for call in node.calls] or node.text for node in reply]
                yield digest(opening, list(filter(None, said)))

    return opening, list(islice(newest_first(), _LOOK_BACK))
