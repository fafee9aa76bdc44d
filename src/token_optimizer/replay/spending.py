"""Where the money of a session went."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from token_optimizer.values import Prices, Usage

PARTS = {
    "history": "Reading the history again",
    "rewrites": "Rewrites after a cache miss",
    "new_text": "New text",
    "output": "Output",
    "system_and_tools": "System prompt and tools",
    "other": "Rewound replies and summaries",
}


def spending(calls: Iterable[tuple[Usage, Prices]], head: int) -> dict[str, float]:
    """`head` is the tokens of the system prompt and the tools."""
    spent, before = dict.fromkeys(PARTS, 0.0), 0
    for usage, listed in calls:
        prompt, fresh = usage.context or usage.prompt, usage.prompt - usage.cache_read
        unread = replace(usage, cache_read=0, output=0, context=prompt)
        prices, fresh_price = listed.at(prompt), listed.cost(unread) / max(1, fresh)
        read_head = min(head, usage.cache_read)
        fresh_head = min(fresh, head - read_head)
        new = min(fresh - fresh_head, max(0, prompt - before))
        spent["system_and_tools"] += read_head * prices.cache_read / 1e6 + fresh_head * fresh_price
        spent["history"] += (usage.cache_read - read_head) * prices.cache_read / 1e6
        spent["new_text"] += new * fresh_price
        spent["rewrites"] += (fresh - fresh_head - new) * fresh_price
        spent["output"] += usage.output * prices.output / 1e6
        before = prompt
    return spent
