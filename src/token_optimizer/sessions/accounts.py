"""The figures that go into the log with each request and each reply's usage."""

from __future__ import annotations

from math import inf

from token_optimizer.measure.bill import Forecast
from token_optimizer.measure.cache import Outlook
from token_optimizer.sessions import learning
from token_optimizer.sessions.head import Head
from token_optimizer.values import Agent, Event, Step, Usage, events
from token_optimizer.values.events import REFUSED, REQUEST, SIDE_REQUEST, USAGE, Money

_USUAL_WINDOW = 200_000
"""Where the window is unknown, no more than this is claimed for the baseline."""


def request(
    step: Step, head: Head, outlook: Outlook, cache: events.Cache, marks_end: bool
) -> events.Request:
    """Build a request's event: its forecast cost, and its cost with no optimizer (the baseline)."""
    agent, surface, limits = step.agent, step.surface, step.limits
    tokens, their_head = step.pressure, step.overhead - head.own_tokens
    history = their_head + surface.baseline()
    # No model would have received more than its window holds. Past that, the baseline is a full
    # window that makes room for new text at no cost.
    baseline = min(history, max(tokens, agent.context_window or _USUAL_WINDOW))
    baseline_cached = (their_head + outlook.baseline_stored) * outlook.same_head
    forecast = Forecast(
        tokens,
        cached=(step.overhead + surface.tokens(0, outlook.stored)) * outlook.reads_head,
        baseline=baseline,
        baseline_cached=max(0, baseline_cached - (history - baseline)),
        head=step.overhead,
        warm=outlook.warm,
        cut=outlook.cut,
        writes=outlook.writes,
    )
    cost = agent.prices.cost(forecast.usage())
    baseline_cost = agent.prices.cost(forecast.baseline_usage())
    if asked := _tokens_of_retrieving(step):
        # Neither this request nor the reply that asked to retrieve would exist without us.
        # If that reply's usage was recorded, both sides have been charged for it.
        usage = agent.log.last(USAGE) if _unbilled_request(agent) is None else None
        asked = usage.data["usage"]["output"] if usage else asked
        asking = agent.prices.cost(Usage(output=asked, context=tokens))
        cost, baseline_cost = (cost, -asking) if usage else (cost + asking, 0)
    last, cut = agent.log.last(REQUEST), agent.log.last(events.CUT)
    return {
        "tip": surface[-1].key if surface else "",
        "model": agent.model,
        "forecast": dict(vars(forecast)),
        "counted": head.tokens + surface.tokens(surface.compacted),
        "edited": bool(last and cut and cut.seq > last.seq) or not outlook.same_head,
        "history": history,
        "cache": cache,
        "hasTools": head.has_tools,
        "hasSteps": surface.seen > 0,
        "marksEnd": marks_end,
        "retrievalTokens": asked,
        "window": agent.context_window,
        "threshold": limits.threshold if limits else None,
        "exact": agent.counter.exact,
        "priced": agent.prices.known,
        **_adding(agent, cost, baseline_cost),
    }


def refusal(agent: Agent) -> Money:
    """Take back the last request's forecast cost, as a refused request is not billed."""
    last = _unbilled_request(agent)
    return _adding(agent, *(-last.data["cost"], -last.data["baselineCost"]) if last else (0, 0))


def usage(agent: Agent, billed: Usage) -> events.Billed | None:
    """Build the event that replaces the last request's forecast with its billed usage.

    Returns None if the usage belongs to a side request.
    """
    last, side = _unbilled_request(agent), agent.log.last(SIDE_REQUEST)
    tokens = billed.context or billed.prompt
    if side and side.data["tokens"] >= 0 and _is_nearer(side.data["tokens"], last, tokens):
        agent.log.record(SIDE_REQUEST, {"tokens": -1})
        return None
    learned, correction, cost, baseline_cost = learning.learned_by(agent), 0, 0.0, 0.0
    if last:
        prices, forecast = agent.prices, Forecast(**last.data["forecast"])
        if 0 < tokens <= max(agent.context_window or inf, 2 * forecast.tokens):
            learned, correction = learning.learn(agent, last, billed), tokens - forecast.tokens
            own, baseline = billed, forecast.baseline_for(billed)
        else:  # No one request had this prompt: it is missing, or the sum of several.
            own, baseline = forecast.usage(billed.output), forecast.baseline_usage(billed.output)
        cost = prices.cost(own) - prices.cost(forecast.usage())
        baseline_cost = prices.cost(baseline) - prices.cost(forecast.baseline_usage())
        if last.data["retrievalTokens"]:
            baseline_cost = prices.cost(Usage(output=billed.output, context=tokens))
    return {
        "usage": dict(vars(billed)),
        "model": agent.model,
        "correction": correction,
        "learned": learned,
        **_adding(agent, cost, baseline_cost),
    }


def bills(agent: Agent) -> tuple[float, float] | None:
    """What the session has cost so far, and would have without us."""
    log = agent.log
    if (last := log.last(REQUEST)) is None:
        return None
    found: list[Event[Money] | None] = [last, log.last(USAGE), log.last(REFUSED)]
    newest = max((each for each in found if each and not each.inherited), key=lambda each: each.seq)
    return newest.data["spent"], newest.data["baselineSpent"]


def _adding(agent: Agent, cost: float, baseline_cost: float) -> Money:
    spent, baseline_spent = bills(agent) or (0, 0)
    return {
        "cost": cost,
        "baselineCost": baseline_cost,
        "spent": spent + cost,
        "baselineSpent": baseline_spent + baseline_cost,
    }


def _unbilled_request(agent: Agent) -> Event[events.Request] | None:
    last = agent.log.last(REQUEST)
    answers: list[Event[Money] | None] = [agent.log.last(USAGE), agent.log.last(REFUSED)]
    return last if last and all(last.seq > each.seq for each in answers if each) else None


def _is_nearer(side_tokens: int, request: Event[events.Request] | None, billed: int) -> bool:
    """Whether the billed tokens are nearer to the side request's size than to the step's.

    A title may be asked for while a step is under way, and their replies come in any order.
    """
    if request is None:
        return True
    return abs(billed - side_tokens) < abs(billed - int(request.data["forecast"]["tokens"]))


def _tokens_of_retrieving(step: Step) -> int:
    """The tokens of the last reply, if all that it did was retrieve."""
    surface = step.surface
    start = surface.seen
    while start and surface[start - 1].role == "assistant":
        start -= 1
    nodes = [node for node in surface[start:] if not node.only_reasoning]
    only_retrieves = any(node.calls for node in nodes) and not any(node.baseline for node in nodes)
    return surface.tokens(start, surface.seen) if only_retrieves else 0
