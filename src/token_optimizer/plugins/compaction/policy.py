"""The engine's numbers for one model, and the part of the history that they allow it to cut."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from token_optimizer.settings.engine import override
from token_optimizer.values.agent import Agent
from token_optimizer.values.messages import Node
from token_optimizer.values.plans import Limits
from token_optimizer.values.surface import Surface

Policy = Mapping[str, Any]


def policy_for(agent: Agent, own: Policy) -> Policy:
    """The session's settings, overridden by the engine row's own and then by the model's."""
    policy: Policy = override(agent.settings, own) if own else agent.settings
    for each in policy["modelPolicies"]:
        if (each["provider"], each["model"]) == (agent.provider, agent.model):
            return override(policy, each)
    return policy


def limits_for(agent: Agent, policy: Policy) -> Limits | None:
    if (window := agent.context_window) is None:
        return None
    room, ratio = window - (agent.max_output_tokens or 0), policy["thresholdRatio"]
    threshold = int(min(window * ratio, room - policy["headroomTokens"]))
    retain = policy["retainTokens"]
    retain = int(room * policy["retainRatio"]) if retain is None else retain
    return Limits(window, room, ratio, threshold, retain)


@dataclass(frozen=True)
class Range:
    """The old part of a surface. System messages within it stay where they are."""

    end: int
    nodes: list[Node]
    tokens: int

    @classmethod
    def before_tail(cls, surface: Surface, retain: int) -> Range:
        """The range before the tail that stays.

        The tail is the newest `retain` tokens, widened to whole exchanges and to all that the model
        has not yet seen.
        """
        newest = len(surface) - 1
        end = bisect_left(range(newest), True, key=lambda at: surface.tokens(at + 1) < retain)
        return cls.up_to(surface, min(end, surface.seen))

    @classmethod
    def up_to(cls, surface: Surface, end: int) -> Range:
        """The range up to `end`, less the provider's own summary and any call still running."""
        start, end = surface.compacted and surface.compacted + 1, min(end, surface.first_running)
        while not surface.can_cut(end):
            end -= 1
        while not surface.can_cut(start):
            start += 1
        nodes = [node for node in surface[start:end] if node.role != "system"]
        return cls(end, nodes, sum(node.tokens for node in nodes))
