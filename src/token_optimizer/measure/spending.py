"""Where the money goes: a bill in parts, for replay and the dashboard alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from token_optimizer.measure.prices import Prices, Usage

PARTS = {
    "history": "Reading the history again",
    "rewrites": "Rewrites after a cache miss",
    "new_text": "New text",
    "output": "Output",
    "system_and_tools": "System prompt and tools",
    "other": "Summaries and other calls",
}


def split(usage: Usage, head: int, before: int) -> dict[str, int]:
    """One call's tokens, as counts that add up over calls and need no prices.

    `head` is the tokens of the system prompt and tools, and `before` those of the previous prompt.
    """
    unread = usage.prompt - usage.cache_read
    head_read = min(head, usage.cache_read)
    head_unread = min(unread, head - head_read)
    new = min(unread - head_unread, max(0, (usage.context or usage.prompt) - before))
    return {
        "headRead": head_read,
        "historyRead": usage.cache_read - head_read,
        "headUnread": head_unread,
        "new": new,
        "rewritten": unread - head_unread - new,
        "output": usage.output,
        # Those of the unread tokens that are billed at another price than plain input.
        "written": usage.cache_write,
        "longWritten": usage.long_cache_write,
    }


def priced(tokens: Mapping[str, int], prices: Prices) -> dict[str, float]:
    """What the counts of `split` cost, by part, at the lowest tier of `prices`."""
    unread = tokens["headUnread"] + tokens["new"] + tokens["rewritten"]
    written, long = tokens["written"], tokens["longWritten"]
    mix = Usage(unread - written - long, cache_write=written, long_cache_write=long)
    unread_price = replace(prices, tiers=()).cost(mix) / max(1, unread)
    read_price = prices.cache_read / 1e6
    return {
        "history": tokens["historyRead"] * read_price,
        "rewrites": tokens["rewritten"] * unread_price,
        "new_text": tokens["new"] * unread_price,
        "output": tokens["output"] * prices.output / 1e6,
        "system_and_tools": tokens["headRead"] * read_price + tokens["headUnread"] * unread_price,
    }


def added(bills: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The sum of each part."""
    total = dict.fromkeys(PARTS, 0.0)
    for bill in bills:
        for part, cost in bill.items():
            total[part] += cost
    return total


def spending(calls: Iterable[tuple[Usage, Prices]], head: int) -> dict[str, float]:
    """The bill of one conversation's calls, by part."""
    bills, before = [], 0
    for usage, prices in calls:
        prompt = usage.context or usage.prompt
        bills.append(priced(split(usage, head, before), prices.at(prompt)))
        before = prompt
    return added(bills)
