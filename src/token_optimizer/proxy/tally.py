"""What has passed through one proxy since it started."""

from __future__ import annotations

import threading
from collections import defaultdict

from token_optimizer.measure.report import counted, short_money

UNCHANGED = {
    "subscription": "a Claude subscription's log-in is relayed as it is, unless you pass "
    "--rewrite-subscription",
    "partial": "the provider holds the history",
    "noTool": "no request offered retrieve_spill",
    "heldOut": "the session is held out",
    "stopped": "the provider refused a changed request",
    "unreadable": "the requests could not be read",
}
"""Why a request goes out unchanged, the most telling reason first."""


class Tally:
    def __init__(self) -> None:
        self._sums, self._lock = defaultdict[str, float](int), threading.Lock()

    def add(self, **amounts: float) -> None:
        with self._lock:
            for key, amount in amounts.items():
                self._sums[key] += amount

    def sums(self) -> defaultdict[str, float]:
        with self._lock:
            return self._sums.copy()

    def line(self) -> str:
        """What was billed and what was saved, for a proxy that has had requests."""
        sums = self.sums()
        counts = ("requests", "replies", "unpricedReplies", "resentRequests")
        requests, replies, unpriced, resent = (int(sums[key]) for key in counts)
        if not replies:
            return f"nothing was billed: none of {counted(requests, 'request')} succeeded."
        if unpriced == replies:
            line = f"{counted(replies, 'call')}, with no usage or no known price"
        else:
            line = f"{counted(replies, 'call')} billed {short_money(sums['billed'])} at list prices"
            line += f", leaving out {unpriced:,} with no usage or price" * bool(unpriced)
        if not sums["prepared"]:
            reason = next((text for key, text in UNCHANGED.items() if sums[key]), "")
            return f"{line}; nothing was changed{': ' * bool(reason)}{reason}."
        saved, whole = sums["saved"], sums["billed"] + sums["saved"]
        if unpriced == replies:
            tokens = round(sums["savedTokens"])
            line += f"; saved about {tokens:,} tokens"
        elif saved < 0:
            line += f"; that is about {short_money(-saved)} more than without us"
        else:
            line += f"; saved about {short_money(saved)} ({saved / (whole or 1):.0%})"
        if resent:
            line += f"; the provider refused {counted(resent, 'changed request')}"
        if sums["subscription"]:
            line += f"; {UNCHANGED['subscription']}"
        return f"{line}."
