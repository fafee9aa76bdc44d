"""What the report says first, in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator

from token_optimizer.measure.report import counted, short_count, short_money
from token_optimizer.replay.advice import Advice, Setup
from token_optimizer.replay.report import Figures, change, cheapest, is_idle, saving

_SAMPLE = (
    "This is the scripted sample, which saves more than most real sessions. "
    "For your own: `token-optimizer replay PATH`."
)


class Summary:
    def __init__(self, report: Figures, setup: Setup, is_sample: bool) -> None:
        """`report` is that of the best profile or, if none saves, of the one that was asked for."""
        self.report, self.totals, self.profile = report, report["totals"], report["profile"]
        self.caveat = _SAMPLE if is_sample else None
        self.advice = Advice(report, setup, is_sample) if report["best_profile"] else None
        self.is_loss = (self.totals["bill_ratio"] or 0) > 1

    def money(self, amount: float | None) -> str:
        return short_money(amount, self.totals["baseline_bill"])

    @property
    def title(self) -> str:
        sessions, calls = self.totals["sessions"], self.totals["calls"]
        what = "the sample session" if self.caveat else counted(sessions, "session")
        return f"Replayed {what}, {counted(calls, 'call')}"

    @property
    def bill(self) -> tuple[str, str, str]:
        """The bill, as a label, an amount and a remark."""
        amount = self.totals["baseline_bill"]
        if amount is None:
            return "Bill", "unknown", "no prices are known; pass --model, or set `prices`"
        priced = [each for each in self.report["sessions"] if each["bill"] is not None]
        modelled = sum(each["omitted_tokens"] is None for each in priced)
        remark = "at list prices"
        if modelled:
            remark += f"; no usage is recorded for {counted(modelled, 'session')}"
        if unpriced := self.totals["sessions"] - len(priced):
            remark += f"; it leaves out {counted(unpriced, 'session')} with no known prices"
        label = "Modelled bill" if modelled == len(priced) else "Recorded bill"
        return label, "≈ " * bool(modelled) + self.money(amount), remark

    @property
    def outcome(self) -> tuple[str, str, str]:
        """The saving or the loss, as a label, an amount and a remark."""
        label, saved = "Loss" if self.is_loss else "Saving", saving(self.totals)
        share, under = change(self.totals["bill_ratio"]), f"under the profile {self.profile}"
        if saved is None:
            return label, share, under
        return label, f"≈ {self.money(abs(saved))}", f"{share}, {under}"

    def findings(self) -> Iterator[str]:
        """Which profile to choose, where it loses, and which could not be tried."""
        profiles = self.report["profiles"]
        if not self.advice:
            which = "No profile lowers" if len(profiles) > 1 else "This profile does not lower"
            yield f"{which} the bill of these sessions, so there is nothing to collect."
        elif len(profiles) > 1:
            yield f"Choose the profile {self.profile}: it gives the lowest bill in total."
        if self.totals["dearer_sessions"] and self.totals["sessions"] > 1:
            yield f"The profile {self.profile} {self._losses(self.totals)}."
        steady = {name: each for name, each in profiles.items() if not _mostly_loses(each)}
        if _mostly_loses(self.totals) and (other := cheapest(steady)):
            share = change(steady[other]["bill_ratio"])
            yield f"The profile {other} is steadier: {share}, and it {self._losses(steady[other])}."
        yield from self._lacking_tokenizer()
        if len(profiles) == 1:
            yield "`--profile all` compares the profiles, and names the best."

    def assumptions(self) -> Iterator[str]:
        """The few assumptions that every reader needs. The report has the rest."""
        totals = self.totals
        before, after = totals["baseline_prompt_tokens"], totals["prompt_tokens"]
        yield "No model ran: the agent is assumed to act as it did, so the saving is an estimate."
        yield (
            f"It is net of {counted(totals['cache_breaks'], 'cache rewrite')} and "
            f"{counted(totals['likely_retrievals'], 'likely retrieval')}. Prompt tokens go from "
            f"{short_count(before)} to {short_count(after)}"
            f"{'' if totals['exact_counts'] else ', by estimate'}."
        )
        if unknown := sum(each["context_window"] is None for each in self.report["sessions"]):
            yield f"The window of {counted(unknown, 'session')} is unknown: pass --context-window."

    def _losses(self, totals: Figures) -> str:
        dearer, loss = totals["dearer_sessions"], totals["dearer_by"]
        words = f"costs more in {dearer:,} of {totals['sessions']:,} sessions"
        return f"{words}, by {short_money(loss)} in all" if loss else words

    def _lacking_tokenizer(self) -> Iterator[str]:
        profiles = self.report["profiles"]
        if names := [name for name, each in profiles.items() if each["sessions_without_tokenizer"]]:
            totals = profiles[names[0]]
            lacking = totals["sessions_without_tokenizer"]
            some = f" in {lacking:,} of {totals['sessions']:,} sessions"
            inexact = (each for each in self.report["sessions"] if not each["exact_counts"])
            models = dict.fromkeys(each["model"] or "an unnamed model" for each in inexact)
            yield (
                f"The profile{'s' * (len(names) > 1)} {', '.join(names)} "
                f"did nothing{'' if is_idle(totals) else some}, for lack of a "
                f"tokenizer for {', '.join(models)}. `token-optimizer tokenizers` lists the known "
                "ones, and the setting `tokenizer` chooses one."
            )


def _mostly_loses(totals: Figures) -> bool:
    return bool(2 * totals["dearer_sessions"] > totals["sessions"])
