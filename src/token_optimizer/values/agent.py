"""Who is asking: a session's identity, its model and its frozen settings."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from token_optimizer.measure.prices import Prices, prices_for
from token_optimizer.measure.tokens import Counter, counter_for
from token_optimizer.reducers.instructions import is_instruction
from token_optimizer.settings import Settings
from token_optimizer.values.events import EventLog, MemoryLog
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
    log: EventLog = field(default_factory=MemoryLog, compare=False, repr=False)

    @property
    def counter(self) -> Counter:
        settings = self.settings
        return counter_for(self.provider, self.model, settings["tokenizer"], settings.home)

    @cached_property
    def prices(self) -> Prices:
        return prices_for(self.provider, self.model, self.settings["prices"])

    def may_hide(self, result: Node) -> bool:
        """Whether a placeholder may stand in for this result once it is old."""
        if any(media.kind == "structured" for media in result.media) or not result.text:
            return False
        settings, tool = self.settings, result.tool
        return settings.for_tool(tool)["age"] and not (
            settings.keeps(tool) or is_instruction(result.text)
        )

    def cost(self, text: str) -> int:
        """The tokens of a node that shows `text`."""
        return NODE_TOKENS + self.counter.count(text)
