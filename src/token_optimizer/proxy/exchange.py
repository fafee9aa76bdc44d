"""One request to a model and its reply, as the session sees them. Nothing here speaks HTTP."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from token_optimizer import diagnostics
from token_optimizer.errors import LogError
from token_optimizer.measure.holdout import HELD_OUT, OPTIMIZED
from token_optimizer.measure.prices import prices_for
from token_optimizer.providers.format import Format, Wire
from token_optimizer.providers.usage import read_usage
from token_optimizer.proxy import codings
from token_optimizer.proxy.callers import Caller
from token_optimizer.proxy.lineage import Lineage
from token_optimizer.proxy.tally import Tally
from token_optimizer.sessions import bodies
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.values import events


@dataclass(frozen=True)
class Service:
    """What all the requests of one proxy share."""

    host: Host
    holdout: float = 0
    rewrites_subscription: bool = False
    project: str | None = None
    """The folder that the client works in, if it is the proxy's only caller."""
    tally: Tally = field(default_factory=Tally)


def retrieval_alias(id: str) -> str:
    """The log key under which the MCP server finds the session that asked to retrieve `id`."""
    return f"retrieval {id}"


class Exchange:
    """One request and its reply. Our own failures are caught here, and never reach the client."""

    def __init__(self, service: Service, wire: Wire, caller: Caller) -> None:
        self.wire, self.caller = wire, caller
        self._service, self._host, self._tally = service, service.host, service.tally
        self._session: Session | None = None
        self._model: str | None = None
        self._is_prepared = self._is_step = False

    def prepare(self, data: bytes, coding: str) -> bytes | None:
        """The body to send, or None for the client's own. Raises only `TooLarge`."""
        self._tally.add(requests=1)
        try:
            body = msgspec.json.decode(codings.unpacked(data, coding))
            if reason := self._open(body):
                self._tally.add(**{reason: 1})
                return None
            with self._saving() as session:
                before = session.agent.log.last(events.SIDE_REQUEST)
                side = self.caller.is_side or None
                sent = session.prepare_request(body, side=side, went_direct=True)
                self._is_step = session.agent.log.last(events.SIDE_REQUEST) is before
            changed = None if sent == body else codings.packed(msgspec.json.encode(sent), coding)
        except codings.TooLarge:
            raise
        except Exception as error:
            self._tally.add(unreadable=1)
            self._warn("a request went out unchanged", error)
            return None
        self._is_prepared = True
        self._tally.add(prepared=1)
        return changed

    def expect_retrievals(self, ids: Sequence[str]) -> None:
        with self._recording() as session:
            if session:
                for id in ids:
                    session.agent.log.record(events.REPLY, {"id": retrieval_alias(id)})

    def refused(self) -> None:
        """The provider called the request invalid, so its forecast is taken back."""
        if self._is_prepared and self._is_step:
            with self._recording(), self._saving() as session:
                session.record_refusal()
        self._is_prepared = False

    def resent(self, stops: bool) -> None:
        """The client's own request has gone out in place of ours."""
        self._tally.add(resentRequests=1)
        with self._recording() as session:
            if session:
                session.agent.log.record(events.RESENT, {"stops": stops})
        if stops and self._session:
            message = "the provider refused a changed request, so this session's go unchanged"
            diagnostics.warn(message, session=self._session.id)

    def answered(self, usage: Mapping[str, Any]) -> None:
        billed, cost = None, None
        with self._recording() as session:
            with suppress(TypeError, ValueError):
                billed = read_usage(usage)
            own_prices = self._host.settings["prices"]
            if billed and (prices := prices_for(None, self._model, own_prices)).known:
                cost = prices.cost(billed)
            self._tally.add(replies=1, unpricedReplies=cost is None, billed=cost or 0)
            if session:
                session.agent.log.record(events.RELAYED, events.Relayed(cost=cost))
            if billed and self._is_prepared:
                with self._saving() as session:
                    session.record_usage(billed)

    def _open(self, body: Any) -> str | None:
        """Find the request's session. Returns why the request must stay as it is, if it must."""
        host, caller, format = self._host, self.caller, cast(Format, self.wire)
        prompt, lineage = bodies.read(format, body), Lineage(host.log, caller)
        self._model = prompt.model if isinstance(prompt.model, str) else None
        if caller.is_subscription and not self._service.rewrites_subscription:
            return "subscription"
        if prompt.is_partial or bodies.unoffered(format, body, [{"name": "retrieve_spill"}]):
            # Such as a request for a title. It is part of what the conversation costs.
            if known := lineage.existing(caller.conversation):
                self._session = host.session(known, format=format)
            return "partial" if prompt.is_partial else "noTool"
        place = lineage.place(format, prompt.messages)
        self._session = session = host.session(
            place.id,
            model=self._model,
            parent=place.parent,
            fork=place.fork,
            format=format,
            labels=self._labels(place.parent) if place.is_new else {"client": caller.client},
        )
        for alias in place.aliases:
            session.agent.log.record(events.REPLY, {"id": alias})
        resent = session.agent.log.last(events.RESENT)
        if (is_held_out := session.labels.get("group") == HELD_OUT) or (
            resent and resent.data["stops"]
        ):
            with session.recording():
                return "heldOut" if is_held_out else "stopped"
        return "noTool" if bodies.unoffered(format, body, session.tools) else None

    def _labels(self, parent: str | None) -> dict[str, str]:
        """The labels of a new session. A sub-agent or a fork is in its parent's holdout group."""
        service, group = self._service, None
        with suppress(LogError):
            if parent and (record := self._host.log.record(parent)):
                group = record.labels.get("group")
        if service.holdout and not parent:
            group = HELD_OUT if random.random() < service.holdout else OPTIMIZED
        labels = {"client": self.caller.client, "project": service.project, "group": group}
        return {key: value for key, value in labels.items() if value}

    @contextmanager
    def _saving(self) -> Iterator[Session]:
        """Add to the tally what the session's own figures gain meanwhile."""
        assert self._session
        before = self._session.figures
        yield self._session
        after = self._session.figures
        self._tally.add(
            saved=(after.get("netMoney") or 0) - (before.get("netMoney") or 0),
            savedTokens=after.get("netTokens", 0) - before.get("netTokens", 0),
        )

    @contextmanager
    def _recording(self) -> Iterator[Session | None]:
        try:
            if self._session is None:
                yield None
            else:
                with self._session.recording():
                    yield self._session
        except Exception as error:
            self._warn("a reply went unrecorded", error)

    def _warn(self, message: str, error: Exception) -> None:
        self._host.context.warn_once(message, cause=diagnostics.describe(error))
