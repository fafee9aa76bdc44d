"""What every report of savings shares: totals over sessions, and how figures are written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

_BILLED = ("uncachedInputTokens", "cacheReadTokens", "cacheWriteTokens")
_SUMMED = (
    *("netTokens", "promptTokens", "baselinePromptTokens", "requests", "cuts", "retrievals"),
    *("originalChars", "retainedChars", "savedChars", "savedTokens"),
    *("compressedResults", "spilledResults", "compactionCount", "compactedTokens"),
    *_BILLED,
    "outputTokens",
)


def totals(projections: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Sessions' projections added up, under the same keys. Context sizes do not add, so are absent.

    Money and `costRatio` cover the `pricedSessions` only; `unpricedSessions` made requests at
    prices that are unknown. The total is `measured` only if every session that made a request is.
    """
    sessions = list(projections)
    sums = {key: sum(each.get(key, 0) for each in sessions) for key in _SUMMED}
    active = [each for each in sessions if each.get("requests")]
    priced = [each for each in active if each["netMoney"] is not None]
    net, baseline = (sum(each[key] for each in priced) for key in ("netMoney", "baselineMoney"))
    billed = sum(sums[key] for key in _BILLED)
    measured = bool(active) and all(each["basis"] == "measured" for each in active)
    proxied = [each["proxy"] for each in sessions if "proxy" in each]
    proxy = {key: sum(each[key] for each in proxied) for key in next(iter(proxied), ())}
    return {
        **({"proxy": proxy} if proxy else {}),
        "sessions": len(sessions),
        "pricedSessions": len(priced),
        "unpricedSessions": len(active) - len(priced),
        **sums,
        "netMoney": net if priced else None,
        "baselineMoney": baseline if priced else None,
        "costRatio": 1 - net / baseline if baseline > 0 else None,
        "basis": "measured" if measured else "estimated",
        "cacheHitRate": sums["cacheReadTokens"] / billed if billed else None,
    }


def short_count(count: int) -> str:
    """999, 1.2K, 12K, 123K, 1.5M: one decimal below 100 of a unit, and halves round up."""
    if count < 0:
        return "-" + short_count(-count)
    if count < 1000:
        return str(count)
    unit, suffix = (1000, "K") if count < 999_500 else (1_000_000, "M")
    if count >= 100 * unit:
        return f"{(count + unit // 2) // unit}{suffix}"
    tenths = (count * 10 + unit // 2) // unit
    return f"{tenths // 10}.{tenths % 10}".removesuffix(".0") + suffix


def percent(share: float | None) -> str:
    return "--" if share is None else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def short_money(amount: float | None, beside: float | None = None) -> str:
    """$1,234.50, -$0.0042, or -- where prices are unknown.

    Amounts that stand `beside` the same total get the same number of decimals.
    """
    if amount is None:
        return "--"
    digits = 4 if 0 < abs(beside or amount) < 0.1 else 2
    return f"{'-' * (amount < 0)}${abs(amount):,.{digits}f}"
