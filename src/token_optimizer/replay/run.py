"""One recording, request by request: as it was, and through each profile's ordinary session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from token_optimizer import Session
from token_optimizer.measure import tokens, vocabularies
from token_optimizer.measure.bill import Forecast
from token_optimizer.measure.spending import spending
from token_optimizer.providers import chat
from token_optimizer.replay.logs import Recording, Reply
from token_optimizer.replay.logs.recording import Json
from token_optimizer.replay.retrievals import Reader
from token_optimizer.replay.sandbox import Sandbox
from token_optimizer.sessions.history import Growing
from token_optimizer.values import Agent, Prices, Prompt, Usage, events


@dataclass(frozen=True, slots=True)
class Charge:
    """One model call."""

    prompt_tokens: int
    cost: float
    broke_cache: bool = False
    """Whether it changed a message that the provider still had cached."""


@dataclass(frozen=True)
class Run:
    """A recording under one profile."""

    calls: list[list[Charge]]
    """For each recorded call: the call for a likely retrieval, if there is one, then its own."""
    threshold: int | None


@dataclass(frozen=True)
class Replayed:
    """All that a report needs of a recording, and none of its text."""

    name: str
    format: str
    model: str | None
    window: int | None
    prices: Prices
    counter: tokens.Counter
    notes: tuple[str, ...]
    omitted_tokens: int | None
    """The tokens of system prompt and tools that only usage reveals. None if it has no usage."""
    binds_reasoning: bool
    """Whether some reply has reasoning that an edit before it would invalidate."""
    spending: dict[str, float]
    """The bill with no policy, in parts."""
    baseline: list[Charge]
    runs: dict[str, Run]


def replay(
    recording: Recording, sandboxes: Sequence[Sandbox], advance: Callable[[], None] = lambda: None
) -> Replayed:
    """Replay a recording in each sandbox. `advance` is called once for each call and profile."""
    agent = Agent("replay", sandboxes[0].settings, None, recording.provider, recording.model)
    _await_tokenizer(agent)
    players = {each.settings["profile"]: _Player(recording, agent) for each in sandboxes}
    runs = {}
    for sandbox, (profile, player) in zip(sandboxes, players.items(), strict=True):
        with sandbox.session(recording, player.clock) as session:
            runs[profile] = player.play(session, advance)
    first = next(iter(players.values()))
    others = (first.prices(r).cost(r.usage) for r in recording.other_replies if r.usage)
    is_signed = any(message.get("thinking_blocks") for message in recording.messages)
    return Replayed(
        recording.name,
        recording.format,
        recording.model,
        session.agent.context_window,
        agent.prices,
        agent.counter,
        recording.notes,
        first.omitted,
        is_signed and agent.traits.reasoning == "bound",
        spending(first.baseline, first.head + (first.omitted or 0)) | {"other": sum(others)},
        [Charge(u.context or u.prompt, prices.cost(u)) for u, prices in first.baseline],
        runs,
    )


def _await_tokenizer(agent: Agent) -> None:
    """Download the tokenizer now. In the background, its arrival would change counts midway."""
    name, home = agent.settings["tokenizer"], agent.settings.home
    wanted = vocabularies.wanted(agent.provider, agent.model, name, home)
    if wanted and wanted.on_hub and not wanted.path.exists():
        _download_once(wanted)


@cache
def _download_once(vocabulary: vocabularies.Vocabulary) -> None:
    with suppress(vocabularies.TokenizerError):  # The report says that counts are estimates.
        vocabularies.download(vocabulary)


class _Player:
    """Sends one recording through one session, on the recording's own clock."""

    def __init__(self, recording: Recording, agent: Agent) -> None:
        self._recording, self._agent, self._history = recording, agent, Growing()
        self._prices = cache(lambda model: replace(agent, model=model).prices)
        self._time = next((each.time for each in recording.replies.values() if each.time), 0)
        self.baseline: list[tuple[Usage, Prices]] = []
        self.omitted: int | None = None
        self.head = 0
        """The tokens of the system prompt and tools that the log holds."""

    def clock(self) -> float:
        return self._time

    def prices(self, reply: Reply) -> Prices:
        """The prices of the model that replied.

        Unless both they and the session's are known, their units differ, and the session's are
        used.
        """
        own, usual = self._prices(reply.model or self._agent.model), self._agent.prices
        return own if own.known and usual.known else usual

    def play(self, session: Session, advance: Callable[[], None]) -> Run:
        reader, calls, prompt = Reader(), [], self._prompt()
        for index, message in enumerate(self._recording.messages):
            if reply := self._recording.replies.get(index):
                self._time = max(self._time, reply.time or 0)
                asked = replace(prompt, model=reply.model or prompt.model)
                calls.append(self._call(session, asked, reply, message, reader))
                advance()
            self._history.append(message)
            reader.remember(message)
        return Run(calls, _last_request(session)["threshold"])

    def _prompt(self) -> Prompt:
        """A prompt with the cache breakpoints that a coding agent sets, which leave us one."""
        recording = self._recording
        prompt = Prompt(self._history, None, recording.tools, model=recording.model, is_whole=True)
        if self._agent.traits.cache != "anthropic":
            return prompt
        is_long = any(r.usage and r.usage.long_cache_write for r in recording.replies.values())
        seconds = 3600 if is_long else 300
        return replace(prompt, head_breakpoints=(seconds, seconds), closing_breakpoint=seconds)

    def _call(
        self, session: Session, prompt: Prompt, reply: Reply, message: Json, reader: Reader
    ) -> list[Charge]:
        session.decide(prompt)
        request, agent = _last_request(session), session.agent
        forecast, prices = Forecast(**request["forecast"]), self.prices(reply)
        if (
            excess := request["history"] - forecast.baseline
        ):  # What the window would have held back.
            cached = forecast.baseline_cached and forecast.baseline_cached + excess
            forecast = replace(forecast, baseline=request["history"], baseline_cached=cached)
        if not self.baseline:
            system = (node for node in session.surface[:1] if node.role == "system")
            self.head = forecast.baseline - session.surface.baseline()
            self.head += sum(node.tokens for node in system)
        if reply.usage and self.omitted is None:
            self.omitted = max(0, reply.usage.prompt - forecast.baseline)
        output = reply.usage.output if reply.usage else agent.tokens(*chat.read(message))
        self.baseline.append((reply.usage or forecast.baseline_usage(output), prices))
        billed = forecast.billed_for(reply.usage) if reply.usage else forecast.usage(output)

        def charge(usage: Usage) -> Charge:
            if reply.usage:
                session.record_usage(usage)
            return Charge(usage.prompt, prices.cost(usage), forecast.cut and forecast.warm)

        if not (retrieval := reader.retrieval_before(message, session.surface)):
            return [charge(billed)]
        first = charge(replace(billed, output=agent.tokens(*chat.read(retrieval[0]))))
        self._history += retrieval
        session.decide(prompt)
        forecast = Forecast(**_last_request(session)["forecast"])
        return [first, charge(forecast.usage(output))]


def _last_request(session: Session) -> events.Request:
    last = session.agent.log.last(events.REQUEST)
    assert last
    return last.data
