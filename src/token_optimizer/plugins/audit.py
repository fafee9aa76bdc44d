"""Audit records: a log line for each decision, under every profile.

Events hold reduced text and tool names, so a record is built only from fields that are named here.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from token_optimizer.errors import ConfigError
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.settings import selector
from token_optimizer.settings.keys import KEYS
from token_optimizer.settings.profiles import resolve
from token_optimizer.values import events
from token_optimizer.values.agent import NODE_TOKENS, Agent
from token_optimizer.values.log import Event, SessionLog
from token_optimizer.values.plans import Limits

Record = dict[str, Any]

LOGGER = logging.getLogger("token_optimizer.audit")
PREFIX = "context-compression audit "

_FIGURES = (
    *("historyMode", "cause", "currentTokens", "triggerTokens", "targetTokens"),
    *("reclaimTokens", "requiredTokens", "shortfallTokens", "rewrittenTokens"),
    *("keepRecentToolCalls", "keepRecentTokens", "completedToolCalls", "protectedToolResults"),
)
_WHY_KEPT = {
    "at-or-below-trigger": ("small",),
    "no-valid-reduction": ("no-reduction", "too-large", "failure", "log-unavailable"),
    "profile-policy": ("minimal-preset", "policy-unresolved"),
    "exact-tokenizer-unavailable": (),
    "recovery-tool-unavailable": (),
    "no-new-tool-result-candidates": (
        *("keep-tools", "instruction", "retrieval", "not-text", "already-reduced"),
        *("error", "read", "repeated-call"),
    ),
}
"""The reasons that records give for a new result, each with the finer causes that it covers."""
_FRESH_STEPS = (
    "result-policy",
    "tools_post_execute",
    "spill_store_save",
    "aggregate",
    "agent_step",
)


class Audit:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._resolved: WeakKeyDictionary[SessionLog, Record] = WeakKeyDictionary()

    @hookimpl
    def session_event(self, agent: Agent, event: Event[Any]) -> None:
        if not LOGGER.isEnabledFor(logging.INFO) or event.kind not in _RECORDS:
            return
        records = list(_RECORDS[event.kind](agent, event))
        resolved = _resolved(agent, self._context.hook.agent_limits(agent=agent))
        if resolved and resolved != self._resolved.get(agent.log):
            self._resolved[agent.log] = resolved
            records.insert(event.kind == "session/start", resolved)
        for record in records:
            with suppress(Exception):  # A broken log sink is not the agent's problem.
                _logger().info(schemaVersion=1, sessionId=agent.id, **record)


@cache
def _logger() -> Any:
    import structlog

    def render(logger: Any, method: str, record: Mapping[str, Any]) -> str:
        return PREFIX + json.dumps(record, separators=(",", ":"))

    return structlog.wrap_logger(
        LOGGER, processors=[render], wrapper_class=structlog.stdlib.BoundLogger
    )


def _frozen(agent: Agent, event: Event[Any]) -> Iterator[Record]:
    settings = agent.settings
    given = "schema-default" if settings["autoCompact"] is None else "host-settings"
    yield {
        "kind": "policy-frozen",
        "settingsSource": "plugin-config-fallback",
        "autoCompactThresholdSource": (
            "generation-config" if settings["autoCompactThresholdPercent"] else given
        ),
        "settings": {
            "profile": settings["profile"],
            "custom": settings["custom"],
            "autoCompact": {"thresholdPercent": _percent(settings["thresholdRatio"])},
        },
        "deploymentConfig": {
            key: value
            for key, value in settings.frozen().items()
            if key in KEYS and settings.is_active(key) and value is not None and key != "custom"
        },
    }


def _resolved(agent: Agent, limits: Limits | None) -> Record | None:
    settings, counter = agent.settings, agent.counter
    ratio, threshold = (limits.ratio, limits.threshold) if limits else (None, None)
    figures: Record = {}
    source, deadline = "fixed-preset", None
    if settings["profile"] in selector.PROFILES:
        try:
            policy = resolve(settings, agent.context_window, threshold)
        except ConfigError:  # The selector records this as a failure.
            return None
        figures, source, deadline = policy.figures(), policy.source, policy.deadline
    tokenizer = (counter.id, counter.revision) if counter.exact else ("unavailable",) * 2
    return _present(
        kind="policy-resolved",
        policy={"profile": settings["profile"], **figures},
        contextWindowTokens=agent.context_window,
        route=agent.model and {"provider": agent.provider, "model": agent.model},
        tokenizer=dict(zip(("repository", "revision"), tokenizer, strict=True)),
        coordination=_present(
            thresholdPercent=_percent(ratio or settings["thresholdRatio"]),
            autoCompactTokens=threshold,
            microDeadlineTokens=deadline,
            paramSource=source,
        ),
    )


def _result(agent: Agent, event: Event[Any]) -> Iterator[Record]:
    data = event.data
    before, after = data["tokensBefore"] - NODE_TOKENS, data["tokensAfter"] - NODE_TOKENS
    if "edit" in data:
        place = {"component": "fresh", "stage": "fresh", "reducer": data["edit"]["form"]}
        yield _rewrite(agent, event, before, after) | place | {"sourceSeqs": [event.seq]}
        return
    reason, cause = "no-new-tool-result-candidates", None
    for known, causes in _WHY_KEPT.items():
        if data["reason"] == known or data["reason"] in causes:
            reason, cause = known, data["reason"] if data["reason"] != known else None
    figures = _present(cause=cause, currentTokens=before, sourceSeqs=[event.seq])
    yield _evaluation(agent, "fresh", "fresh", reason) | figures


def _cut(agent: Agent, event: Event[Any]) -> Iterator[Record]:
    """A record for each edit where the plan counted them one by one, or else one for the batch."""
    data, details = event.data, event.data["details"]
    if data["component"] == "summary":
        return
    if details.get("supersededResults"):
        yield _evaluation(agent, "fresh", "fresh", "superseded-by-aggregate")
    seqs = {each.data["key"]: each.seq for each in agent.log.events(events.RESULT)}
    groups = [[edit] for edit in data["edits"]] if "rewrites" in details else [data["edits"]]
    counts = details.get("rewrites") or [(data["tokensBefore"], data["tokensAfter"])]
    for edits, (before, after) in zip(groups, counts, strict=True):
        yield _rewrite(agent, event, before, after) | {
            "component": data["component"],
            "stage": details.get("stage", "pressure"),
            "reducer": edits[0]["form"],
            "sourceSeqs": [seqs[key] for edit in edits for key in edit["keys"] if key in seqs],
            **_figures(details),
        }


def _skip(agent: Agent, event: Event[Any]) -> Iterator[Record]:
    data = event.data
    stage = data.get("stage", "pressure")
    yield _evaluation(agent, data["component"], stage, data["reason"]) | _figures(data)


def _failure(agent: Agent, event: Event[Any]) -> Iterator[Record]:
    """The record of a failure. Its message is our own, or only a foreign exception's type."""
    step = event.data["operation"]
    yield {
        "kind": "failure",
        "stage": "fresh" if step in (*_FRESH_STEPS, "policy-resolution") else "pressure",
        "operation": step if step == "policy-resolution" else "request-boundary",
        "component": "fresh" if step == "result-policy" else step,
        "errorName": event.data["errorName"],
        "errorMessage": event.data["errorMessage"],
    }


def _summary(agent: Agent, event: Event[Any]) -> Iterator[Record]:
    yield {
        "kind": "native-auto-compact",
        "manifestEventType": event.kind,
        "manifestSeq": event.seq,
        "reducer": "llm-summary",
        "provider": event.data["provider"],
        "model": event.data["model"],
        "tokensBefore": event.data["shadowedTokenCount"],
        "tokensAfter": None,
    }


_RECORDS: dict[str, Callable[[Agent, Event[Any]], Iterator[Record]]] = {
    "session/start": _frozen,
    "tool/result": _result,
    "surface/cut": _cut,
    "skip": _skip,
    "failure": _failure,
    "compaction/summary": _summary,
    "request": lambda agent, event: iter(()),  # The route or the window may have changed.
}


def _rewrite(agent: Agent, event: Event[Any], before: int, after: int) -> Record:
    return {
        "kind": "rewrite",
        "profile": agent.settings["profile"],
        "manifestEventType": event.kind,
        "manifestSeq": event.seq,
        "replacementSeq": event.seq,
        "tokensBefore": before,
        "tokensAfter": after,
        "tokensRemoved": before - after,
        "measurementKind": _measurement(agent),
        "tokenizerId": agent.counter.id,
        "tokenizerRevision": agent.counter.revision,
    }


def _evaluation(agent: Agent, component: str, stage: str, reason: str) -> Record:
    return {
        "kind": "component-evaluation",
        "profile": agent.settings["profile"],
        "component": component,
        "stage": stage,
        "status": "disabled" if reason == "profile-policy" else "skipped",
        "reason": reason,
        "measurementKind": _measurement(agent),
    }


def _measurement(agent: Agent) -> str:
    return "exact-tokenizer" if agent.counter.exact else "tokenizer-estimate"


def _figures(data: Mapping[str, Any]) -> Record:
    return _present(**{name: data.get(name) for name in _FIGURES})


def _present(**fields: Any) -> Record:
    return {name: value for name, value in fields.items() if value is not None}


def _percent(ratio: float) -> float:
    percent = round(ratio * 100, 6)
    return int(percent) if percent == int(percent) else percent
