"""Replayed recordings, added up into the one object that every form of the report shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import sub
from typing import Any

from token_optimizer.measure.spending import added
from token_optimizer.replay.retrievals import PAGE_CHARS
from token_optimizer.replay.run import Replayed
from token_optimizer.settings import selector

Figures = dict[str, Any]
_ROUNDING = 1e-9


def report(sessions: Sequence[Replayed], profile: str, skipped: Sequence[str]) -> Figures:
    """`totals` and `sessions` are those of `profile`; `profiles` compares all that were run."""
    profiles = {name: _figures(sessions, name) for name in sessions[0].runs}
    return {
        "profile": profile,
        "best_profile": cheapest(profiles),
        "totals": profiles[profile],
        "profiles": profiles,
        "sessions": [_session(each, profile) for each in sessions],
        "assumptions": list(_assumptions(sessions)),
        "skipped": list(skipped),
    }


def cheapest(profiles: Mapping[str, Figures]) -> str | None:
    """The profile that saves most, if any saves. Of equals, the first: the configured one."""
    ratios = {
        name: each["bill_ratio"]
        for name, each in profiles.items()
        if each["bill_ratio"] is not None and each["bill_ratio"] < 1 and not is_idle(each)
    }
    return min(ratios, key=ratios.__getitem__, default=None)


def is_idle(totals: Figures) -> bool:
    """Whether a profile lacked its tokenizer in every session."""
    return bool(totals["sessions_without_tokenizer"] == totals["sessions"])


def saving(figures: Figures) -> float | None:
    """The saving in dollars, negative for a loss. None if the prices are unknown."""
    return None if figures["bill"] is None else float(figures["baseline_bill"] - figures["bill"])


def change(ratio: float | None) -> str:
    """A ratio to the baseline, in words that cannot be taken the wrong way round."""
    if ratio is None:
        return "--"
    percent = f"{abs(ratio - 1):.1%}"
    return "no change" if percent == "0.0%" else f"{percent} {'less' if ratio < 1 else 'more'}"


def _figures(sessions: Sequence[Replayed], profile: str) -> Figures:
    calls = [call for each in sessions for call in each.runs[profile].calls]
    ours = [charge for call in calls for charge in call]
    theirs = [charge for each in sessions for charge in each.baseline]
    tokens, recorded = (sum(charge.prompt_tokens for charge in side) for side in (ours, theirs))
    # Stand-in prices are only ratios, so sessions that use them stay out of a sum of real money.
    priced = [each for each in sessions if each.prices.known]
    bills = [_bills(each, profile) for each in priced or sessions]
    bill, baseline = map(sum, zip(*bills, strict=True))
    spent = added(each.spending for each in priced or sessions)
    changes = [(each, sub(*_bills(each, profile))) for each in sessions]
    losses = [(each, loss) for each, loss in changes if loss > _ROUNDING]
    needs_tokenizer = profile in selector.PROFILES[1:]
    return {
        "sessions": len(sessions),
        "calls": len(calls),
        "bill_ratio": bill / baseline if baseline else None,
        "bill": bill if priced else None,
        "baseline_bill": baseline if priced else None,
        "baseline_shares": {part: cost / (baseline or 1) for part, cost in spent.items()},
        "prompt_ratio": tokens / recorded,
        "prompt_tokens": tokens,
        "baseline_prompt_tokens": recorded,
        "peak_tokens": max(charge.prompt_tokens for charge in ours),
        "baseline_peak_tokens": max(charge.prompt_tokens for charge in theirs),
        "cache_breaks": sum(charge.broke_cache for charge in ours),
        "likely_retrievals": len(ours) - len(calls),
        "dearer_sessions": len(losses),
        "dearer_by": sum(loss for each, loss in losses if each.prices.known) if priced else None,
        "sessions_without_tokenizer": needs_tokenizer * sum(not s.counter.exact for s in sessions),
        "exact_counts": all(each.counter.exact for each in sessions),
    }


def _bills(session: Replayed, profile: str) -> tuple[float, float]:
    """A session's bill with the profile, and with no policy."""
    other = session.spending["other"]
    ours = sum(charge.cost for call in session.runs[profile].calls for charge in call)
    return ours + other, sum(charge.cost for charge in session.baseline) + other


def _session(session: Replayed, profile: str) -> Figures:
    figures = _figures([session], profile)
    for key in ("sessions", "dearer_sessions", "dearer_by", "sessions_without_tokenizer"):
        del figures[key]
    return {
        "name": session.name,
        "format": session.format,
        "model": session.model,
        "context_window": session.window,
        **figures,
        "omitted_tokens": session.omitted_tokens,
        "notes": list(session.notes),
    }


def _assumptions(sessions: Sequence[Replayed]) -> Iterator[str]:
    yield (
        "No model ran: the agent is assumed to act as recorded, so task success is not measured. "
        "Where a summary is due, old results are masked or folded instead."
    )
    yield (
        "When a reply quotes a line or a name that only cut text holds, one more model call is "
        f"charged, and up to {PAGE_CHARS:,} retrieved characters join the history."
    )
    if recorded := [each for each in sessions if each.omitted_tokens is not None]:
        yield (
            f"{_some(recorded, sessions)} recorded usage. At list prices that is the bill with no "
            "policy, cache misses included, and ours is that usage with our changes to it."
        )
    if bound := [each for each in sessions if each.binds_reasoning]:
        yield (
            f"{_some(bound, sessions)} signed reasoning that an edit would invalidate, so routine "
            "cuts there wait for the user's next turn, as they would live."
        )
    yield from _counting(sessions)
    yield from _pricing(sessions)
    if unknown := [each for each in sessions if each.window is None]:
        yield (
            f"{_some(unknown, sessions)} no known context window, so nothing is compacted there. "
            "Pass --context-window."
        )
    over = sum(c.prompt_tokens > s.window for s in sessions if s.window for c in s.baseline)
    if over:
        yield f"{over:,} recorded requests exceed the window, and are billed as if they had fitted."


def _counting(sessions: Sequence[Replayed]) -> Iterator[str]:
    for counter in dict.fromkeys(each.counter for each in sessions):
        if counter.exact:
            yield f"Tokens are counted with the tokenizer {counter.id}."
        else:
            yield f"Tokens are estimated: {counter.reason}."
    if silent := [each for each in sessions if each.omitted_tokens is None]:
        yield (
            f"{_some(silent, sessions)} no recorded usage, so both bills there are modelled. "
            "Any system prompt, tools or reasoning "
            "that a log omits would make the real change a smaller share of the bill."
        )


def _pricing(sessions: Sequence[Replayed]) -> Iterator[str]:
    models: dict[tuple[float, float, float, bool], dict[str, None]] = {}
    for each in sessions:
        rates = each.prices.cache_read, each.prices.cache_write, each.prices.output
        models.setdefault((*rates, each.prices.known), {})[each.model or "an unnamed model"] = None
    for (read, write, output, known), names in models.items():
        sheet = f"cache read {read:g}, cache write {write:g}, output {output:g}"
        if known:
            yield f"Prices of a million tokens for {', '.join(names)}: {sheet}."
        else:
            yield (
                f"No prices are known for {', '.join(names)}, so cautious ratios stand in "
                f"({sheet}), and no sum of money includes those sessions. "
                "Pass --model, or set `prices`."
            )


def _some(some: Sequence[Replayed], sessions: Sequence[Replayed]) -> str:
    if len(sessions) == 1:
        return "The session has"
    return f"{len(some):,} of {len(sessions):,} sessions {'has' if len(some) == 1 else 'have'}"
