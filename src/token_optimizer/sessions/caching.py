"""A session's side of the provider's cache: what it holds now, and where to put breakpoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from token_optimizer.measure import cache
from token_optimizer.measure.cache import Outlook
from token_optimizer.providers import breakpoints
from token_optimizer.sessions.head import Head
from token_optimizer.sessions.learning import caches_nothing, learned_by, loses_prefixes
from token_optimizer.values import Agent, Event, Prompt, Surface, events
from token_optimizer.values.events import CUT, REQUEST

_LONGEST_SECONDS = 3600
"""Claude's longer lifetime, which is assumed while neither a marker nor usage has told which."""


@dataclass(frozen=True)
class Caching:
    agent: Agent
    surface: Surface
    prompt: Prompt
    head: Head
    marked: dict[int, tuple[int, ...]]
    """The caller's breakpoints in the messages: their lifetimes, by the prefix that they end."""

    def outlook(self) -> Outlook:
        agent, surface = self.agent, self.surface
        last, cut = agent.log.last(REQUEST), self._unsent_cut()
        same_head = last is None or last.data["cache"]["head"] in ("", self.head.digest)
        found = self._found() if same_head else []
        stored = max(found, default=0) if last else surface.seen
        baseline_stored = surface.baseline(stored)
        if cut and same_head:
            stored = min(cut.data["cached"], len(surface))
            baseline_stored = cut.data["baselineCached"]
        return Outlook(
            stored,
            baseline_stored,
            same_head,
            warm=not self._has_lapsed(last) if last else agent.parent is not None,
            breakpoints=self._readable(found),
            cut=cut is not None and cut.data["baselineCached"] > surface.baseline(stored),
            writes=self._writes(),
        )

    def to_hold(self) -> list[int]:
        """Choose our own cache breakpoints, as prefix lengths in nodes.

        One goes at the prefix that a new cut leaves cached, and one before the next likely cut.
        """
        last, surface = self.agent.log.last(REQUEST), self.surface
        if not self._free_breakpoints():
            return []
        if last and self._found()[:1] == [len(surface)] and not self._unsent_cut():
            return last.data["cache"]["held"]  # A request that is made again is made as it was.
        cut = self._unsent_cut()
        wanted = [cut.data["cached"] if cut and self.outlook().warm else 0, self._before_next_cut()]
        least = self.agent.traits.min_cache_tokens - self.head.tokens
        useful = (
            n
            for n in dict.fromkeys(wanted)
            if 0 < n < surface.seen and n not in self.marked and surface.tokens(0, n) >= least
        )
        return list(useful)[: self._free_breakpoints()]

    def marker_at(self, length: int) -> dict[str, Any]:
        """The cache marker for a breakpoint after `length` nodes.

        It takes the next breakpoint's lifetime: a provider refuses a longer one after a shorter.
        """
        later = (self.marked[n][0] for n in sorted(self.marked) if n > length)
        return breakpoints.marker(self.agent.traits, next(later, None) or self.seconds or 0)

    @property
    def needs_closing_breakpoint(self) -> bool:
        """Whether we must add a breakpoint at the end, as Claude caches nothing unless asked."""
        if not self.prompt.is_whole or self.agent.traits.cache != "anthropic":
            return False
        return self._closing_seconds() is None and self._used() < breakpoints.MOST

    @property
    def marks_end(self) -> bool:
        """Whether the caller has put a breakpoint on its last message."""
        return len(self.surface) in self.marked

    @property
    def seconds(self) -> int | None:
        """The lifetime that this request asks for."""
        ours = breakpoints.SHORT_SECONDS if self.needs_closing_breakpoint else None
        return self._closing_seconds() or ours or self.prompt.cache_seconds

    def after(self, held: list[int]) -> events.Cache:
        """What the cache holds once this request, with our breakpoints at `held`, is answered."""
        marks = None if self.agent.traits.cache == "prefix" else [*self.marked, *held]
        last = self.agent.log.last(REQUEST)
        is_kept = last and last.data["cache"]["head"] == self.head.digest
        earlier = self._found()[:1] if is_kept and not self._has_lapsed(last) else []
        entries = cache.entries_after(self.surface, marks, earlier)
        return {"head": self.head.digest, "seconds": self.seconds, "entries": entries, "held": held}

    def _found(self) -> list[int]:
        if (last := self.agent.log.last(REQUEST)) is None:
            return []
        if not last.data["cache"]["head"]:  # Format 1 stored only the request's last node.
            tip = self.surface.position(last.data["tip"])
            return [self.surface.seen if tip is None else tip + 1]
        return cache.still_stored(last.data["cache"]["entries"], self.surface)

    def _readable(self, found: list[int]) -> tuple[int, ...] | None:
        if loses_prefixes(self.agent):
            return (0,)
        if self.agent.traits.cache == "prefix":
            return None
        last = self.agent.log.last(REQUEST)
        held = last.data["cache"]["held"] if last and self._free_breakpoints() else []
        has_head = self.prompt.head_breakpoints or self.agent.traits.cache == "openai"
        return (*[0] * bool(has_head), *(n for n in found if n in held or n in self.marked))

    def _has_lapsed(self, last: Event[events.Request] | None) -> bool:
        if last is None or caches_nothing(self.agent):
            return True
        traits = self.agent.traits
        usual = traits.cache_seconds
        if traits.cache == "anthropic":
            given = self.agent.settings.for_model(self.agent.model)
            usual = given.get("cacheSeconds", _LONGEST_SECONDS)
        asked, seen = last.data["cache"]["seconds"], learned_by(self.agent)["seconds"]
        seconds = asked if asked and traits.cache == "anthropic" else seen or asked or usual
        return seconds is not None and self.prompt.time - last.time > seconds

    def _writes(self) -> str:
        traits = self.agent.traits
        if caches_nothing(self.agent):
            return "uncached"
        seconds = self.seconds or (
            traits.cache == "anthropic" and learned_by(self.agent)["seconds"]
        )
        is_long = traits.cache != "prefix" and breakpoints.is_long(seconds, traits)
        return "long_cache_write" if is_long else "cache_write"

    def _unsent_cut(self) -> Event[events.Cut] | None:
        last, cut = self.agent.log.last(REQUEST), self.agent.log.last(CUT)
        is_new = cut and not cut.inherited and cut.seq > (last.seq if last else 0)
        return cut if is_new else None

    def _before_next_cut(self) -> int:
        """Where the next cut is likely to start: as the last cut said, or at the first reply."""
        cut, surface = self.agent.log.last(CUT), self.surface
        position = surface.position(cut.data["nextCut"] or "") if cut else None
        if position is None:
            replies = (at for at, node in enumerate(surface) if node.role == "assistant")
            position = next(replies, 0)
        while position and surface[position - 1].role in ("system", "assistant"):
            position -= 1
        return position

    def _closing_seconds(self) -> int | None:
        """The lifetime of the caller's closing breakpoint, if it has one.

        A client marks its last message or, for an aside, the last that the model has seen.
        """
        newest = max(self.marked, default=-1)
        is_closing = newest >= self.surface.seen
        return self.prompt.closing_breakpoint or (self.marked[newest][-1] if is_closing else None)

    def _used(self) -> int:
        prompt = self.prompt
        closing = bool(prompt.closing_breakpoint) or self.agent.traits.cache == "openai"
        return len(prompt.head_breakpoints) + sum(map(len, self.marked.values())) + closing

    def _free_breakpoints(self) -> int:
        settings = self.agent.settings
        if not self.prompt.is_whole or self.agent.traits.cache == "prefix":
            return 0
        if not (settings["compaction"] and settings["ageing"] and settings.is_active("ageing")):
            return 0
        return max(0, breakpoints.MOST - self._used() - self.needs_closing_breakpoint)
