"""What a provider's cache holds of a conversation. Lengths are numbers of leading nodes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from token_optimizer.measure.prices import Prices

_EARLIER_ENDS = 2
"""How many earlier requests' ends to remember, as a caller may take back its last messages."""


class Prefixes(Protocol):
    def __len__(self) -> int: ...

    def digest(self, end: int) -> int: ...


@dataclass(frozen=True)
class Outlook:
    """What a request that is about to go out can expect of the cache."""

    stored: int
    """The longest of its prefixes that an earlier request stored."""
    baseline_stored: int
    """The tokens of history that would be stored had we cut nothing since then."""
    same_head: bool
    """Whether its model, system prompt and tools are those of that request."""
    warm: bool
    """Whether the provider should still have that prefix cached."""
    breakpoints: tuple[int, ...] | None
    """The shorter prefixes that it can read too, where 0 is the head alone. None for any."""
    cut: bool
    writes: str
    """The field of `Usage` under which what is not read will be billed."""

    @property
    def reads_head(self) -> bool:
        is_found = self.stored or self.breakpoints is None or 0 in self.breakpoints
        return self.same_head and bool(is_found)

    def prices(self, listed: Prices) -> Prices:
        """What a token of this request costs when it is read, and when it is not."""
        if self.writes == "uncached":
            return replace(listed, cache_read=listed.input, cache_write=listed.input)
        if self.writes == "long_cache_write":
            return replace(listed, cache_write=listed.long_cache_write)
        return listed


def still_stored(entries: Iterable[Sequence[int]], prefixes: Prefixes) -> list[int]:
    """Those of the stored prefixes with which a request still starts."""
    return [n for n, digest in entries if n <= len(prefixes) and prefixes.digest(n) == digest]


def entries_after(
    prefixes: Prefixes, breakpoints: Iterable[int] | None, earlier: Sequence[int]
) -> list[list[int]]:
    """What a request stores: its end and its breakpoints.

    A cache with no breakpoints holds every prefix. A few of them, further and further from the
    end, are enough to tell roughly where a later request differs.
    """
    end = len(prefixes)
    if breakpoints is None:
        breakpoints = (end - 2**power for power in range(end.bit_length()))
    lengths = {end, *breakpoints, *earlier[:_EARLIER_ENDS]} - {0}
    return [[n, prefixes.digest(n)] for n in sorted(lengths, reverse=True)]
