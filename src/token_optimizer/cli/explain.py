"""`stats --explain`: what became of each result, and why each stage did or did not cut."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from token_optimizer.errors import ConfigError
from token_optimizer.settings import selector
from token_optimizer.settings.profiles import resolve
from token_optimizer.values.agent import NODE_TOKENS
from token_optimizer.values.log import Event

Entry = dict[str, Any]

_WORDS = {
    # New results.
    "": "another plugin or the host decided, or no result policy is mounted",
    "keep-tools": "its tool is in keepTools",
    "instruction": "it carries instructions, such as a user's answer or a plan",
    "error": "it is flagged as an error",
    "retrieval": "it is a retrieval, which the model asked for",
    "not-text": "it holds an image or another block that is not text",
    "too-large": "it is above the size that can be reduced",
    "already-reduced": "it had been reduced already",
    "selected": "the call had already picked out these lines or rows",
    "whole-when-new": "its tool has `reduce: false` under `tools`",
    "withheld": "a plugin withheld it",
    "read": "it is source or a document that the agent asked to read",
    "repeated-call": "the agent saw it reduced and made the same call again",
    "no-reduction": "it holds too little noise, and restating it would save too little",
    "no-valid-reduction": "no shorter form was small enough, with its marker",
    "failure": "a step failed, so the original was sent; see the failures",
    "already-sent": "the model had seen it whole, and its reasoning depends on that",
    "held-by-provider": "the provider holds the history",
    "log-unavailable": "the session log could not be written",
    "policy-unresolved": "the custom settings do not fit the model's window; see the failures",
    # Any stage.
    "profile-policy": "the profile has no such stage",
    "at-or-below-trigger": "its tokens were not above the trigger",
    "exact-tokenizer-unavailable": (
        "this profile needs exact token counts; run `token-optimizer tokenizers download`, "
        "or set `tokenizer`"
    ),
    "recovery-tool-unavailable": "no archive is mounted, so nothing could be read back",
    "minimal-preset": "the minimal preset pauses the selector",
    "compaction": "`compaction` is false, so nothing that was sent is rewritten",
    "ageing": "`ageing` is false, so old results are left alone",
    "no-new-tool-result-candidates": "the request had no new results",
    # Old results.
    "no-tool-result-candidates": "there was no result that it may rewrite",
    "below-compaction-threshold": "it acts only once the prompt reaches the compaction threshold",
    "below-micro-deadline": "it keeps the cache intact until the prompt nears the window's end",
    "below-profile-trigger": "all results together were not above the trigger",
    "no-safe-candidates": "only placeholders, retrievals and protected results were left",
    "protected-working-set": "every result that it could clear is among the recent ones",
    "insufficient-reclaim": "the old results would free too little to be worth a broken cache",
    "cannot-reach-deadline-target": "the old results would free too little to put off a summary",
    "usage-unavailable": "no usage was recorded for the last request; call `record_usage`",
    "route-changed": "the last usage was for another model",
    "price-unavailable": "the model's prices are unknown; set `prices`",
    "cache-split-unavailable": "the last usage showed no cache reads or writes to judge by",
    "cache-risk-not-clearly-paid-back": "rewriting the cache would cost more than it has paid for",
    "already-attempted-at-request-boundary": "it acts once for each request",
    "no-safe-eligible-tool-group": "the finished groups of bare calls would free too little",
    "signed-reasoning": "an edit would discard signed reasoning, so it waits for a user turn",
    "no-cold-results": "no result was both old and large enough to clear",
    "not-yet-paid-back": "clearing would not yet pay for the cache that it breaks",
    "agent-is-retrieving": "the agent keeps going back to text that was cut",
    "summary-due": "clearing could not free enough to put off a summary",
    "fork-prefix": "a child's first request keeps its parent's cached prefix",
}
_CUTS = {
    "aggregate": "replaced by a stub, as its step's results together were too large",
    "native-tool-result": "cut to its head and tail at the compaction threshold",
    "history": "cleared when old",
    "ageing": "cleared when old",
    "tail-trim": "folded into a note with its call",
    "summary": "replaced by a summary",
    "mask": "cleared to fit the window",
    "fold": "folded into a checkpoint to fit the window",
    "clip": "clipped to fit the window",
}
_FIGURES = {
    "currentTokens": "tokens then",
    "triggerTokens": "trigger",
    "reclaimTokens": "could free",
    "requiredTokens": "needed",
    "completedToolCalls": "results",
    "protectedToolResults": "protected",
}


def explain(events: Sequence[Event[Any]], settings: Mapping[str, Any]) -> dict[str, list[Entry]]:
    """Each result's fate, each stage's latest verdict and the failures, from a session's events."""
    results: dict[str, Entry] = {}
    stages: dict[tuple[str, str], Entry] = {}
    failures: dict[tuple[str, str], Entry] = {}
    last_request = next((each.data for each in reversed(events) if each.kind == "request"), None)
    request, kept = 1, _why_kept(settings, last_request["window"] if last_request else None)
    for event in events:
        data = event.data
        if event.kind == "request":
            request += 1
        elif event.kind == "tool/result":
            results.setdefault(data["key"], {"number": len(results) + 1, **_result(data, kept)})
        elif event.kind == "skip":
            _stage(stages, data["component"], data).update(_skip(data), request=request)
        elif event.kind == "surface/cut":
            for key in (key for edit in data["edits"] for key in edit["keys"] if key in results):
                later = _CUTS.get(data["component"], f"edited by {data['component']}")
                results[key]["later"].append(later)
            stage = _stage(stages, data["component"], data["details"])
            stage["cuts"] += 1
            stage["tokensRemoved"] += data["tokensBefore"] - data["tokensAfter"]
            stage.update(reason=None, why=None, figures={}, request=request)
        elif event.kind == "failure" or (event.kind == "compaction/end" and "error" in data):
            step, cause = (
                data.get("operation", "summary"),
                data.get("errorMessage") or data["error"],
            )
            failure = failures.setdefault((step, cause), {"step": step, "cause": cause, "times": 0})
            failure["times"] += 1
    for component, why in _unrecorded(settings, last_request):
        _stage(stages, component, {}).update(reason=None, why=why, figures={})
    return {
        "results": list(results.values()),
        "stages": sorted(stages.values(), key=lambda stage: stage["reason"] == "profile-policy"),
        "failures": list(failures.values()),
    }


def lines(explained: Mapping[str, list[Entry]]) -> list[str]:
    results, stages, failures = (explained[part] for part in ("results", "stages", "failures"))
    shown = ["", "Results, oldest first", *(map(_result_line, results) if results else ["  none"])]
    shown += ["", "Stages", *map(_stage_line, stages)] if stages else []
    shown += ["", "Failures"] if failures else []
    return shown + [f"  {each['step']}: {each['cause']} (x{each['times']})" for each in failures]


def _unrecorded(
    settings: Mapping[str, Any], request: Mapping[str, Any] | None
) -> Iterator[tuple[str, str]]:
    """The state of the stages that record no skips, from the settings and the last request."""
    switch = next((key for key in ("compaction", "ageing") if not settings[key]), None)
    if settings["profile"] == "classic" or (settings["profile"] == "lean" and switch):
        yield "ageing", f"off, as {_WORDS[switch or 'profile-policy']}"
    if switch == "compaction" or not settings["auto"]:
        yield "summary", f"off, as `{'auto' if settings['compaction'] else switch}` is false"
    elif request and request["threshold"] is None:
        yield "summary", "off, as the window is unknown or no engine is mounted"
    elif request:
        last = request["forecast"]["tokens"]
        sizes = f"{request['threshold']:,} tokens, and the last prompt had {last:,}"
        yield "summary", f"due at {sizes}"


def _why_kept(settings: Mapping[str, Any], window: int | None) -> dict[str, str]:
    """The explanations of why a new result was kept that depend on this session's settings."""
    words = {
        "profile-policy": "the profile does not reduce new results",
        "small": f"it is under smallResultChars ({settings['smallResultChars']:,} characters)",
    }
    with suppress(ConfigError):
        if settings["profile"] in selector.PROFILES and (
            fresh := resolve(settings, window, None).fresh
        ):
            words["at-or-below-trigger"] = f"it is not above the Fresh trigger of {fresh.trigger:,}"
    return words


def _result(data: Mapping[str, Any], kept: Mapping[str, str]) -> Entry:
    reason, reduced = data["reason"], "edit" in data
    why = kept.get(reason) or _words(reason)
    return {
        "tool": data["tool"],
        "tokensBefore": data["tokensBefore"] - NODE_TOKENS,
        "tokensAfter": data["tokensAfter"] - NODE_TOKENS,
        "reduced": reduced,
        "reason": reason,
        "why": f"by the {data['edit']['form']} reducer" if reduced else why,
        "spillId": (reduced and data["edit"]["spill"]) or None,
        "later": [],
    }


def _skip(data: Mapping[str, Any]) -> Entry:
    cause = data.get("cause")
    is_finer = data["reason"] in ("profile-policy", "adaptive-cost-rejected") and cause in _WORDS
    return {
        "reason": data["reason"],
        "why": _words(data["cause" if is_finer else "reason"]),
        "figures": {name: data[name] for name in _FIGURES if data.get(name) is not None},
    }


def _stage(stages: dict[tuple[str, str], Entry], component: str, data: Mapping[str, Any]) -> Entry:
    phase = data.get("stage", "pressure")
    new = {"component": component, "stage": phase, "cuts": 0, "tokensRemoved": 0}
    return stages.setdefault((component, phase), new)


def _words(reason: str) -> str:
    return _WORDS.get(reason) or reason.replace("-", " ")


def _result_line(result: Entry) -> str:
    outcome = f"reduced to {result['tokensAfter']:,}" if result["reduced"] else "kept, as"
    later = "".join(f"; then {each}" for each in result["later"])
    name = f"{result['number']}. {result['tool'][:60] or 'unknown tool'}"
    return f"  {name}, {result['tokensBefore']:,} tokens: {outcome} {result['why']}{later}"


def _stage_line(stage: Entry) -> str:
    parts = []
    if cuts := stage["cuts"]:
        parts.append(f"{cuts} cut{'s' * (cuts > 1)} removed {stage['tokensRemoved']:,} tokens")
    if stage["reason"] == "profile-policy":
        parts.append(f"off, as {stage['why']}")
    elif stage["reason"]:
        figures = ", ".join(f"{_FIGURES[name]} {n:,}" for name, n in stage["figures"].items())
        waiting = f"idle since request {stage['request']}, as {stage['why']}"
        parts.append(f"{waiting} ({figures})" if figures else waiting)
    elif stage["why"]:
        parts.append(stage["why"])
    subject = "new" if stage["stage"] == "fresh" else "old"
    return f"  {stage['component']} ({subject} results): {'; '.join(parts)}"
