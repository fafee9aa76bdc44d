"""What one request costs with us and without us. Planning, savings and replay all use this.

The *head* of a prompt is its system prompt and tools.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from token_optimizer.measure.prices import Prices, Usage

_LEAST_EVIDENCE = 500
"""A cache read this close to the head's size does not show whether the history was cached."""
_ROUNDING = 0.1


@dataclass(frozen=True)
class Forecast:
    """One request in tokens, beside the *baseline*: the one that would have gone out without us."""

    tokens: int
    cached: int
    """What the provider will read from its cache, if it has kept it."""
    baseline: int
    baseline_cached: int
    head: int
    warm: bool
    """Whether the provider is expected to have kept its cache."""
    cut: bool = False
    """Whether we edited what was sent before, so that a cache miss may be our doing."""
    writes: str = "cache_write"
    """The field of `Usage` under which the rest of the prompt is billed."""

    def usage(self, output: int = 0) -> Usage:
        """What the provider is expected to bill."""
        return self._usage(self.tokens, self.cached * self.warm, output)

    def baseline_usage(self, output: int = 0) -> Usage:
        return self._usage(self.baseline, self.baseline_cached * self.warm, output)

    def baseline_for(self, billed: Usage) -> Usage:
        """What the baseline would have been billed, given what this request was."""
        # No cut touches the head, so a cache read that ends well within it is a miss that we did
        # not cause.
        is_ours = self.cut and self.warm and not 0 < billed.cache_read < self.head / 2
        kept = is_ours if self.cut and self.warm else self._kept(billed.cache_read, self.cached)
        prompt = max(0, billed.prompt + self.baseline - self.tokens)
        read = max(billed.cache_read, self.cached * is_ours)
        return self._like(billed, prompt, read + round(kept * (self.baseline_cached - self.cached)))

    def billed_for(self, baseline: Usage) -> Usage:
        """The reverse, for a replay: what this request would be billed, given the baseline."""
        kept = self._kept(baseline.cache_read, self.baseline_cached)
        # An agent may have pruned old text by itself, and we cannot save what it did not send.
        sent = min(1, baseline.prompt / max(1, self.baseline))
        prompt = max(0, baseline.prompt + round(sent * (self.tokens - self.baseline)))
        read = baseline.cache_read + round(sent * kept * (self.cached - self.baseline_cached))
        return self._like(baseline, prompt, min(read, self.cached) if self.cut and kept else read)

    def _kept(self, read: int, expected: int) -> float:
        """How much of the cached history the provider had kept, from 0 to 1."""
        if expected - self.head < _LEAST_EVIDENCE:
            return float(self.warm)
        share = (read - self.head) / (expected - self.head)
        return 0 if share < _ROUNDING else 1 if share > 1 - _ROUNDING else share

    def _usage(self, prompt: int, read: int, output: int) -> Usage:
        read = max(0, min(read, prompt))
        return Usage(cache_read=read, output=output, **{self.writes: prompt - read})

    def _like(self, other: Usage, prompt: int, read: int) -> Usage:
        """A usage of this size, whose uncached part is split between prices as in `other`."""
        usage = self._usage(prompt, read, other.output)
        fresh, theirs = prompt - usage.cache_read, other.prompt - other.cache_read
        if not theirs:
            return usage
        # What stands after the last breakpoint is uncached, however long the rest is.
        uncached = fresh if other.uncached == theirs else min(other.uncached, fresh)
        long = (fresh - uncached) * other.long_cache_write // max(1, theirs - other.uncached)
        written = fresh - uncached - long
        return replace(usage, uncached=uncached, cache_write=written, long_cache_write=long)


def rewrite_cost(prices: Prices, rewritten: int) -> float:
    """What sending `rewritten` tokens anew costs, over reading them from the cache."""
    return rewritten * max(0.0, prices.cache_write - prices.cache_read)


def has_paid_back(prices: Prices, rereads: float, rewritten: int) -> bool:
    """Whether the reads already paid for some text cover the rewrite that removing it forces.

    `rereads` is the text's tokens times the requests that have carried it. Nobody knows how long a
    session will last, but one that stops right after such a cut has lost at most what it had
    already spent on that text, and one that goes on stops paying for it.
    """
    return rereads * prices.cache_read >= rewrite_cost(prices, rewritten)
