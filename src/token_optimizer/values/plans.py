"""`Step`, which a plugin is shown before a request, and the `Plan` of edits that it returns.

Once a plan has been checked and stored, it is called a *cut*.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from token_optimizer.measure.prices import Prices
from token_optimizer.values.agent import Agent
from token_optimizer.values.events import SummaryEnd
from token_optimizer.values.messages import Summary
from token_optimizer.values.prompt import Prompt
from token_optimizer.values.surface import Surface


@dataclass(frozen=True)
class Edit:
    """New text for one result or, as a `note`, one user message in place of several nodes."""

    keys: tuple[str, ...]
    text: str
    form: str
    spill: str = ""
    """The id of the archived text that `text` stands for. Archive it before planning the edit."""
    note: bool = False
    needs: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    keeps_media: bool = True
    """Whether the result's images and other blocks stay beside `text`."""
    keeps_words: bool = False
    """Whether the text of the replies that a note replaces stays before it, in the agent's role."""


@dataclass(frozen=True)
class Plan:
    """Edits to make together or not at all."""

    component: str
    edits: tuple[Edit, ...]
    details: Mapping[str, Any] = field(default_factory=dict)
    """Figures to store with the cut. No content."""
    closing: SummaryEnd | None = None
    """The `compaction/end` event to store right after the cut, if the plan applies a summary."""
    reasoning_through: str | None = None
    """The key of a result. Signed reasoning from the first edit up to it is removed too."""
    next_cut: str | None = None
    """The key of the node at which the next cut is likely to start, if before this one's end."""


@dataclass(frozen=True)
class Limits:
    """The compaction engine's limits for one model, in tokens."""

    window: int
    room: int
    """The window less the output that is reserved."""
    ratio: float
    threshold: int
    retain: int


@dataclass(frozen=True)
class SummaryOrder:
    """Asks for a summary of the nodes before `end`."""

    end: int
    instruction: str
    provider: str | None
    model: str | None
    max_tokens: int


@dataclass(frozen=True)
class Step:
    """A request that is about to be sent, or one that the provider has refused as too long."""

    agent: Agent
    surface: Surface
    prices: Prices
    """As this request is billed: at its length, and for the lifetime of its cache."""
    overhead: int = 0
    """The prompt's tokens beyond the surface: system prompt, tools, and what usage has shown."""
    sent: int = 0
    """How many leading nodes earlier requests have carried."""
    cached: int = 0
    """How many leading nodes the provider should still have cached."""
    breakpoints: tuple[int, ...] | None = None
    """The positions up to which the cache can still be read after an edit further on.

    None if the provider can read any prefix.
    """
    bills: tuple[float, float] | None = None
    """The session's cost so far, and its cost with no optimizer. None before its first request."""
    prompt: Prompt = field(default_factory=lambda: Prompt(()))
    replies_are_fixed: bool = False
    """The host can remove a reply, but cannot change one."""
    limits: Limits | None = None
    applied: tuple[Plan, ...] = ()
    """The plans already carried out for this request."""
    summarize: Callable[[SummaryOrder], Summary] | None = None

    @property
    def pressure(self) -> int:
        """The tokens of the whole prompt."""
        return self.overhead + self.surface.tokens()

    @property
    def at_threshold(self) -> bool:
        """Whether the prompt has reached the compaction threshold."""
        return self.limits is not None and self.pressure >= self.limits.threshold

    def cached_after(self, position: int) -> int:
        """How many leading nodes stay cached after an edit at `position`."""
        if position >= self.cached or self.breakpoints is None:
            return min(position, self.cached)
        return max((each for each in self.breakpoints if each <= position), default=0)

    def cache_lost(self, position: int) -> int:
        """The cached tokens that an edit at `position` makes the provider read anew."""
        if position >= self.cached:
            return 0
        kept = self.cached_after(position)
        loses_head = not kept and self.breakpoints is not None and 0 not in self.breakpoints
        return self.surface.tokens(kept, self.cached) + self.overhead * loses_head

    @property
    def at_user_turn(self) -> bool:
        """Whether the user has just written, after a finished reply.

        User text that comes with tool results does not count, since a host may have added it.
        """
        new = [node for node in self.surface[self.surface.seen :] if node.role != "system"]
        return bool(new) and new[-1].role == "user" and not any(n.role == "tool" for n in new)

    @property
    def must_wait_for_user(self) -> bool:
        """Whether edits must wait for the user's next turn, or for the compaction threshold.

        They must if the model's signed reasoning is bound to the text before it: an edit discards
        it.
        """
        is_bound = self.agent.traits.reasoning == "bound" and self.surface.has_signatures
        return is_bound and not (self.at_threshold or self.at_user_turn)
