"""What a provider with a prefix cache would charge, worked out from the messages alone."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress, count
from operator import ne

from token_optimizer.formats import chat
from token_optimizer.formats.logs.recording import Json
from token_optimizer.host.history import cost
from token_optimizer.values.agent import Agent


def common_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading items two sequences share."""
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


class Meter:
    """The token counts and prices of one recording, the same for every profile."""

    def __init__(self, agent: Agent) -> None:
        self.prices, self.counter = agent.prices, agent.counter
        self._cost = cache(lambda node: cost(node, agent))

    def message(self, message: Json) -> int:
        return sum(map(self._cost, chat.read(message)))

    def tools(self, definitions: Sequence[Json]) -> int:
        return self.counter.count(json.dumps(definitions, ensure_ascii=False)) if definitions else 0


@dataclass(frozen=True, slots=True)
class Charge:
    """One model call."""

    prompt_tokens: int
    cost: float
    broke_cache: bool
    """It changed a message that the provider still had cached."""


class Provider:
    """Remembers the last request. `preamble` is the tokens that precede every request."""

    def __init__(self, meter: Meter, preamble: int) -> None:
        self._meter = meter
        self._last: Sequence[Json] = ()
        self._tokens_before = [preamble]

    def charge(self, request: Sequence[Json], reply: Json, expired: bool = False) -> Charge:
        meter, prices, ends = self._meter, self._meter.prices, self._tokens_before
        shared = common_start(request, self._last)
        del ends[shared + 1 :]
        for message in request[shared:]:
            ends.append(ends[-1] + meter.message(message))
        warm = bool(self._last) and not expired
        read = ends[shared] if warm else 0
        millionths = prices.cost(ends[-1], read, meter.message(reply))
        broke_cache, self._last = warm and shared < len(self._last), request
        return Charge(ends[-1], millionths / 1e6, broke_cache)
