"""Spans and metrics, through OpenTelemetry's API alone. They hold no content.

An application that sets up an exporter has imported that API. In any other, nothing here runs.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from token_optimizer.values import Agent, Event, events

_NAME = "token_optimizer"
_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)
_WITH_COSTS = (events.REQUEST, events.USAGE, events.REFUSED, events.SUMMARY_END)
_INSTRUMENTS = {
    "tokens": ("counter", "{token}", "Tokens that the provider billed"),
    "tokens.saved": ("up_down_counter", "{token}", "Prompt tokens that were not sent, net"),
    "money": ("up_down_counter", "USD", "The bill at list prices"),
    "money.saved": ("up_down_counter", "USD", "The estimated saving, net"),
    "cuts": ("counter", "{cut}", "Reduced results, and batches of edits to the history"),
    "retrievals": ("counter", "{call}", "Calls of the retrieval tool"),
    "failures": ("counter", "{failure}", "Steps that the agent carried on without"),
    "added_time": ("histogram", "s", "Preparing one request, less any wait for a summary"),
}


@dataclass
class Preparation:
    """What preparing a request reports to its span: seconds spent on summaries, and attributes."""

    waited: float = 0
    facts: dict[str, Any] = field(default_factory=dict)


@contextmanager
def request(agent: Agent, model: str | None) -> Iterator[Preparation]:
    """Trace and time the preparing of one request. `model` is the one that it names, if any."""
    labels = _labels(agent) | ({"gen_ai.request.model": model} if isinstance(model, str) else {})
    preparation, started = Preparation(), time.perf_counter()
    with ExitStack() as stack:
        if "opentelemetry.trace" in sys.modules:
            # An exception's text may quote the conversation.
            silent = {"record_exception": False, "set_status_on_exception": False}
            span = stack.enter_context(
                _tracer().start_as_current_span(f"{_NAME}.prepare", **silent)
            )
            span.set_attributes({"gen_ai.conversation.id": agent.id, **labels})
            stack.callback(
                lambda: span.set_attributes(
                    {f"{_NAME}.{k}": v for k, v in preparation.facts.items()}
                )
            )
        yield preparation
    if _is_on():
        took = time.perf_counter() - started - preparation.waited
        _instrument("added_time").record(took, labels)


def failure(agent: Agent, operation: str, error: str) -> None:
    if _is_on():
        _add("failures", agent, 1, {"operation": operation, "error.type": error})


def stored(agent: Agent, event: Event[Any]) -> None:
    if not _is_on():
        return
    kind, data = event.kind, event.data
    if kind == events.USAGE or (kind == events.SUMMARY_END and data.get("measured")):
        for name, tokens in data["usage"].items():
            if tokens and name != "context":
                _add("tokens", agent, tokens, {"type": name})
    if kind in _WITH_COSTS and "cost" in data and agent.prices.known:
        _add("money", agent, data["cost"])
        _add("money.saved", agent, data.get("baselineCost", 0) - data["cost"])
    if kind == events.REQUEST:
        retrieving, forecast = data["retrievalTokens"], data["forecast"]
        baseline = -retrieving if retrieving else forecast["baseline"]
        _add("tokens.saved", agent, baseline - forecast["tokens"])
    elif kind == events.CUT or (kind == events.RESULT and data.get("mode")):
        _add("cuts", agent, 1, {"component": data.get("component", "result")})
    elif kind == events.RETRIEVAL:
        _add("retrievals", agent, 1, {"failed": data["failed"]})
    elif kind == events.RESENT:
        failure(agent, "proxy", "RefusedByProvider")


def _is_on() -> bool:
    return "opentelemetry.metrics" in sys.modules


def _add(name: str, agent: Agent, amount: float, labels: Mapping[str, Any] | None = None) -> None:
    _instrument(name).add(amount, {**_labels(agent), **(labels or {})})


def _labels(agent: Agent) -> dict[str, str]:
    return {"gen_ai.request.model": agent.model or "", "profile": agent.settings["profile"]}


@cache
def _tracer() -> Any:
    from opentelemetry import trace

    return trace.get_tracer(_NAME)


@cache
def _instrument(name: str) -> Any:
    from opentelemetry import metrics

    kind, unit, description = _INSTRUMENTS[name]
    buckets = {"explicit_bucket_boundaries_advisory": _SECONDS} if kind == "histogram" else {}
    create = getattr(metrics.get_meter(_NAME), f"create_{kind}")
    return create(f"{_NAME}.{name}", unit, description, **buckets)
