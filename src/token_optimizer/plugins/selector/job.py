"""What a stage is given, and what it answers. Stages change nothing and archive nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from token_optimizer.plugins.selector.texts import Source
from token_optimizer.reducers.instructions import carries_instruction
from token_optimizer.settings.profiles import Policy
from token_optimizer.values import events
from token_optimizer.values.agent import NODE_TOKENS
from token_optimizer.values.messages import Node, spill_id
from token_optimizer.values.plans import Edit, Step
from token_optimizer.values.results import is_retrieval


@dataclass(frozen=True)
class Offer:
    """An edit that saves tokens, and the texts to archive before it is made."""

    edit: Edit
    before: int
    after: int
    originals: tuple[str, ...]

    @property
    def saving(self) -> int:
        return self.before - self.after


@dataclass(frozen=True)
class Verdict:
    """The offers to carry out together, or the reason why there are none."""

    reason: str = ""
    figures: Mapping[str, Any] = field(default_factory=dict)
    offers: Sequence[Offer] = ()


@dataclass(frozen=True)
class Job:
    """What a stage is given to judge one request."""

    step: Step
    policy: Policy
    load: Callable[[str], str | None]
    overflow: bool = False
    """The provider has refused the request as too long."""

    @property
    def pressure(self) -> int:
        """The prompt's tokens. A refusal proves capacity pressure, whatever our count says."""
        return max(self.step.pressure, (self.policy.capacity or 0) if self.overflow else 0)

    @property
    def at_threshold(self) -> bool:
        capacity = self.policy.capacity
        return self.overflow or (capacity is not None and self.pressure >= capacity)

    @property
    def is_repeat(self) -> bool:
        """Whether this request has been prepared before."""
        last, surface = self.step.agent.log.last(events.REQUEST), self.step.surface
        return bool(last and surface and last.data["tip"] == surface[-1].key)

    def may_rewrite(self, node: Node) -> bool:
        """Whether `node` is a result that no rule protects."""
        if node.role != "tool" or node.media or is_retrieval(node.tool):
            return False
        if node.call and node.call.nested:  # A program reads it, and not the model.
            return False
        return not (self.step.agent.settings.keeps(node.tool) or carries_instruction(node.text))

    def source(self, node: Node, session: str) -> Source:
        """A result's original: its archived text, or its own text if none is archived."""
        text = (self.load(node.spill) if node.spill else None) or node.text
        return Source(text, spill_id(text), node.tool, node.is_error, session)

    def offer(self, node: Node, source: Source, text: str | None, form: str) -> Offer | None:
        """An offer to replace a result with `text`, or None if that saves no tokens."""
        if text is None or not 0 < (after := self.step.agent.counter.count(text)) < tokens(node):
            return None
        originals = () if source.spill == node.spill else (source.text,)
        return Offer(Edit((node.key,), text, form, source.spill), tokens(node), after, originals)


def tokens(node: Node) -> int:
    """The tokens of a node's content, without the provider's framing."""
    return node.tokens - NODE_TOKENS
