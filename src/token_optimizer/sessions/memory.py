"""Which sessions stay in memory when no caller holds them. The others reload from the log."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Collection

from token_optimizer.sessions.conversation import Conversation

FIRST_BYTES = 100_000_000
"""The first memory allowance. It grows only when sessions that were evicted are used again."""
_BYTES_A_TOKEN, _LEAST_BYTES = 25, 50_000
_IDLE_SECONDS = 3600
_REMEMBERED = 100_000


class Memory:
    """A cache of conversations, limited by their estimated bytes.

    It is not thread-safe: its owner holds a lock around each call.
    """

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._first = self._allowance = min(limit, FIRST_BYTES)
        self._kept: OrderedDict[Conversation, tuple[int, float]] = OrderedDict()
        """Each with its bytes and its last use, the longest unused first."""
        self._bytes = 0
        self._let_go: OrderedDict[int, int] = OrderedDict()
        """The bytes of each evicted session, by the hash of its id."""
        self._newest: Conversation | None = None

    def use(self, conversation: Conversation) -> None:
        now = time.monotonic()
        # Its history has grown since it was handed out.
        if self._newest and self._newest in self._kept:
            self._weigh(self._newest, now)
        returning = self._let_go.pop(hash(conversation.log.session), 0)
        is_full = self._allowance >= self._limit
        self._allowance = min(self._limit, self._allowance + returning)
        self._weigh(conversation, now)
        self._newest = conversation
        # With more active sessions than fit, keeping a reloaded one would evict the next one
        # needed.
        is_crowded = is_full and self._bytes > self._allowance
        self._kept.move_to_end(
            conversation, last=not (returning and is_crowded and self._is_busy(now))
        )
        while self._kept:
            oldest, (size, used) = next(iter(self._kept.items()))
            if now - used > _IDLE_SECONDS:
                self._allowance = max(self._first, self._allowance - size)
            elif self._bytes > self._allowance and len(self._kept) > 1:
                self._let_go[hash(oldest.log.session)] = size
            else:
                break
            self._bytes -= self._kept.pop(oldest)[0]
        while len(self._let_go) > _REMEMBERED:
            self._let_go.popitem(last=False)

    def forget(self, sessions: Collection[str]) -> None:
        self._newest = None
        for each in [each for each in self._kept if each.log.session in sessions]:
            self._bytes -= self._kept.pop(each)[0]

    def _is_busy(self, now: float) -> bool:
        """Whether even the longest unused session is still active."""
        return now - next(iter(self._kept.values()))[1] <= _IDLE_SECONDS

    def _weigh(self, conversation: Conversation, now: float) -> None:
        size = _LEAST_BYTES + _BYTES_A_TOKEN * conversation.tokens
        self._bytes += size - self._kept.get(conversation, (0,))[0]
        self._kept[conversation] = size, now
