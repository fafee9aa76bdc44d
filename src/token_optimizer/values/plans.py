"""The moment before a request, and the plans that plugins make for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node, Summary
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


@dataclass(frozen=True)
class Plan:
    """Edits to make together or not at all."""

    component: str
    edits: tuple[Edit, ...]
    details: Mapping[str, Any] = field(default_factory=dict)
    """Figures to store with the cut. No content."""
    closing: tuple[str, Mapping[str, Any]] | None = None
    """The kind and data of an event to store right after the cut."""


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
    overhead: int = 0
    """The prompt's tokens beyond the surface: system prompt, tools, and what usage has shown."""
    sent: int = 0
    """How many leading nodes earlier requests have carried."""
    cached: int = 0
    """How many leading nodes the provider should still have cached."""
    limits: Limits | None = None
    applied: tuple[Plan, ...] = ()
    """The plans already carried out for this request."""
    summarize: Callable[[SummaryOrder], Summary] | None = None

    @property
    def pressure(self) -> int:
        """The tokens of the whole prompt."""
        return self.overhead + self.surface.tokens()

    @property
    def is_pressed(self) -> bool:
        """Whether the prompt has reached the compaction threshold."""
        return self.limits is not None and self.pressure >= self.limits.threshold

    @property
    def may_edit_sent(self) -> bool:
        """An edit costs the model its signed reasoning, so it waits for a user turn or pressure."""
        if not self.surface.view(_Signatures).present:
            return True
        # A host may add words of its own to a result; the user's turn follows a finished reply.
        new = self.surface[self.surface.seen - 1 :]
        at_user_turn = new[-1].role == "user" and not any(node.role == "tool" for node in new)
        return self.is_pressed or at_user_turn


class _Signatures:
    present = False

    def add(self, position: int, node: Node) -> None:
        self.present = self.present or node.signed

    def withdraw(self, node: Node) -> None:
        """Only a reply is signed."""
