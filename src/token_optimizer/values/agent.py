"""The agent that a hook is called for: its session's identity, model and frozen settings."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from token_optimizer.measure.blocks import block_tokens, sealed_tokens
from token_optimizer.measure.images import image_tokens
from token_optimizer.measure.models import Traits, traits_of
from token_optimizer.measure.prices import Prices, prices_for
from token_optimizer.measure.tokens import Counter, counter_for
from token_optimizer.reducers.instructions import is_instruction
from token_optimizer.settings import Settings
from token_optimizer.values.log import SessionLog
from token_optimizer.values.messages import Node

NODE_TOKENS = 4
"""What a provider's framing adds to each message."""


@dataclass(frozen=True)
class Agent:
    id: str
    settings: Settings
    parent: str | None = None
    provider: str | None = None
    model: str | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    preset: str | None = None
    log: SessionLog = field(default_factory=SessionLog, compare=False, repr=False)
    scale: float = 1.0
    """A factor on our token estimates, learned from this session's usage.

    It applies on top of the model's own `token_scale`.
    """

    @property
    def counter(self) -> Counter:
        settings = self.settings
        return counter_for(self.provider, self.model, settings["tokenizer"], settings.home)

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.model, self.settings.for_model(self.model))

    @cached_property
    def prices(self) -> Prices:
        return prices_for(self.provider, self.model, self.settings["prices"])

    def may_age(self, result: Node) -> bool:
        """Whether a placeholder may stand in for this result once it is old."""
        if result.is_running or any(media.kind == "structured" for media in result.media):
            return False
        settings, tool = self.settings, result.tool
        return settings.for_tool(tool)["age"] and not (
            settings.keeps(tool) or is_instruction(result.text)
        )

    def count(self, text: str) -> int:
        """The tokens that the provider will bill for `text`."""
        if (counter := self.counter).exact or not text:
            return counter.count(text)
        return round(counter.count(text) * self.traits.token_scale * self.scale)

    def cost(self, text: str) -> int:
        """The tokens of a node that shows only `text`."""
        return NODE_TOKENS + self.count(text)

    def tokens(self, node: Node) -> int:
        """The tokens of all that a node holds, so that a cut which removes it frees them."""
        count, traits = self.count, self.traits
        tokens = self.cost(node.text)
        if node.calls:
            tokens += sum(count(call.name) + count(call.arguments) for call in node.calls)
            tokens += round(len(node.calls) * traits.call_tokens * self.scale)
        # Where the provider drops reasoning at each turn, none is counted, and none is claimed.
        if (node.reasoning or node.sealed) and (traits.keeps_reasoning or not node.signed):
            tokens += max(count(node.reasoning), round(sealed_tokens(node.sealed) * self.scale))
        for media in node.media:
            if media.kind == "image":
                tokens += image_tokens(traits, media.size)
            elif media.kind != "structured":
                tokens += block_tokens(media.data, count)
        return tokens
