"""One recording, request by request: as it was, and through each profile's ordinary session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from token_optimizer import Agent, Session, Usage
from token_optimizer.formats import chat
from token_optimizer.formats.logs import Recording
from token_optimizer.formats.logs.recording import Json
from token_optimizer.measure import prices, tokens, vocabularies
from token_optimizer.replay.bill import Charge, Meter, Provider
from token_optimizer.replay.retrievals import Reader
from token_optimizer.replay.sandbox import Sandbox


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
    prices: prices.Prices
    counter: tokens.Counter
    notes: tuple[str, ...]
    omitted_tokens: int | None
    """The system prompt and tools that usage reveals. None if the log has no usage."""
    recorded_tokens: list[int | None]
    """Each call's prompt as the provider counted it."""
    expiries: int
    signed: bool
    """Some reply has reasoning that an edit before it would invalidate."""
    baseline: list[Charge]
    runs: dict[str, Run]


def replay(
    recording: Recording, sandboxes: Sequence[Sandbox], advance: Callable[[], None] = lambda: None
) -> Replayed:
    """`advance` is called once for each recorded call and profile."""
    agent = Agent("replay", sandboxes[0].settings, None, recording.provider, recording.model)
    _await_tokenizer(agent)
    script = _Script(recording, Meter(agent))
    runs = {}
    for sandbox in sandboxes:
        with sandbox.session(recording) as session:
            runs[sandbox.settings["profile"]] = script.through(session, advance)
    return Replayed(
        recording.name,
        recording.format,
        recording.model,
        session.agent.context_window,
        script.meter.prices,
        script.meter.counter,
        recording.notes,
        script.omitted,
        [reply.prompt_tokens for reply in recording.replies.values()],
        len(script.expired),
        any(node.signed for message in recording.messages for node in chat.read(message)),
        script.as_recorded(),
        runs,
    )


def _await_tokenizer(agent: Agent) -> None:
    """An agent's session downloads in the background; here that would change counts midway."""
    name, home = agent.settings["tokenizer"], agent.settings.home
    wanted = vocabularies.wanted(agent.provider, agent.model, name, home)
    if wanted and wanted.on_hub and not wanted.path.exists():
        _download_once(wanted)


@cache
def _download_once(vocabulary: vocabularies.Vocabulary) -> None:
    with suppress(vocabularies.TokenizerError):  # The report says that counts are estimates.
        vocabularies.download(vocabulary)


class _Script:
    def __init__(self, recording: Recording, meter: Meter) -> None:
        self._recording, self.meter = recording, meter
        self.omitted = self._omitted()
        self._preamble = meter.tools(recording.tools) + (self.omitted or 0)
        lifetime, replies = meter.prices.cache_seconds, recording.replies.items()
        self.expired = {
            index
            for (_, before), (index, after) in pairwise(replies)
            if lifetime and before.time and after.time and after.time - before.time > lifetime
        }

    def as_recorded(self) -> list[Charge]:
        provider, messages = Provider(self.meter, self._preamble), self._recording.messages
        return [
            provider.charge(messages[:index], messages[index], index in self.expired)
            for index in self._recording.replies
        ]

    def through(self, session: Session, advance: Callable[[], None]) -> Run:
        provider = Provider(self.meter, self._preamble + self.meter.tools(session.tools))
        reader, tools = Reader(), [*self._recording.tools, *session.tools]
        history: list[Json] = []
        calls: list[list[Charge]] = []
        for index, message in enumerate(self._recording.messages):
            if index in self._recording.replies:
                request, expired = session.prepare(history, tools), index in self.expired
                charges = []
                if retrieval := reader.retrieval_before(message, request):
                    charges.append(provider.charge(request, retrieval[0], expired))
                    history += retrieval
                    request, expired = session.prepare(history, tools), False
                charges.append(provider.charge(request, message, expired))
                if self.omitted and not calls:  # So that the omitted tokens count as pressure.
                    session.record_usage(Usage(charges[-1].prompt_tokens))
                calls.append(charges)
                advance()
            history.append(message)
            reader.remember(message)
        last = session.agent.log.last("request")
        return Run(calls, last.data["threshold"] if last else None)

    def _omitted(self) -> int | None:
        """Taken from the earliest request, where a difference of tokenizers weighs least."""
        recording, meter = self._recording, self.meter
        for index, reply in recording.replies.items():
            if reply.prompt_tokens:
                logged = sum(map(meter.message, recording.messages[:index]))
                return max(0, reply.prompt_tokens - logged - meter.tools(recording.tools))
        return None
