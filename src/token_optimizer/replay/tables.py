"""The report as rows of text, for the terminal and the page alike."""

from __future__ import annotations

import os
from collections.abc import Sequence

from token_optimizer.dashboard.markup import counted
from token_optimizer.measure.report import short_count, short_money
from token_optimizer.replay.report import Figures, change
from token_optimizer.replay.spending import PARTS

COLUMNS = ("Calls", "Prompt tokens", "Bill", "Cache breaks", "Likely retrievals")


def headline(report: Figures) -> str:
    totals = report["totals"]
    sessions, calls = counted(totals["sessions"], "session"), counted(totals["calls"], "call")
    return f"Replayed {sessions}, {calls}, under {report['profile']}"


def comparison(totals: Figures) -> list[tuple[str, str, str, float | None]]:
    """Each figure with no policy and with it, and their ratio."""
    bills = [short_money(totals["baseline_bill"]), short_money(totals["bill"])]
    tokens = [short_count(totals[key]) for key in ("baseline_prompt_tokens", "prompt_tokens")]
    peaks = totals["baseline_peak_tokens"], totals["peak_tokens"]
    return [
        ("Bill", bills[0], bills[1], totals["bill_ratio"]),
        ("Prompt tokens", tokens[0], tokens[1], totals["prompt_ratio"]),
        ("Largest prompt", short_count(peaks[0]), short_count(peaks[1]), peaks[1] / peaks[0]),
        ("Cache breaks", "0", f"{totals['cache_breaks']:,}", None),
        ("Likely retrievals", "0", f"{totals['likely_retrievals']:,}", None),
    ]


def spending(totals: Figures) -> list[tuple[str, str, str]]:
    """Where the money went with no policy: each part, its sum and its share."""
    whole = totals["baseline_bill"]
    return [
        (PARTS[part], short_money(whole and whole * share), f"{share:.0%}")
        for part, share in totals["baseline_shares"].items()
    ]


def row(figures: Figures) -> list[str]:
    """The cells under `COLUMNS`."""
    return [
        f"{figures['calls']:,}",
        change(figures["prompt_ratio"]),
        change(figures["bill_ratio"]),
        f"{figures['cache_breaks']:,}",
        f"{figures['likely_retrievals']:,}",
    ]


def short_names(sessions: Sequence[Figures]) -> list[str]:
    """The sessions' paths, without the folder that they all lie in."""
    names = [each["name"] for each in sessions]
    first, last = min(names), max(names)
    shared = next((at for at, char in enumerate(first) if char != last[at]), len(first))
    folder = first.rfind(os.sep, 0, shared) + 1
    return [name[folder:] for name in names]


def verdict(totals: Figures) -> str:
    """A loss is said in words, and not left to be found in a table."""
    ratio, dearer = totals["bill_ratio"], totals["dearer_sessions"]
    if ratio is None:
        return "At these prices there is no bill."
    if change(ratio) == change(1):
        return "The bill would have been the same."
    words = f"{'A loss: the' if ratio > 1 else 'The'} bill would have been {change(ratio)}."
    if dearer and totals["sessions"] > 1:
        words += f" {dearer:,} of {totals['sessions']:,} sessions would have cost more."
    return words
