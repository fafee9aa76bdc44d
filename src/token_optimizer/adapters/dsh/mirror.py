"""A copy of one DSH session's surface, and the rewrites that bring DSH in line with ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from token_optimizer.adapters.dsh import messages
from token_optimizer.adapters.dsh.channel import Json
from token_optimizer.errors import TokenOptimizerError
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.values import Node, Summary, SummaryRequest, Usage


class Mirror:
    """One DSH session. The bundle sends it one request at a time, so nothing here is locked."""

    session: Session

    def __init__(self, ask: Callable[[Json], Json]) -> None:
        self._ask = ask
        self._known: dict[int, Json] = {}
        self._history: list[Json] = []
        self._tools: list[Json] | None = None

    def update(self, host: Host, request: Json) -> None:
        """Take in who is asking and, if it was sent, what is new on the surface."""
        self.session = host.session(**request["agent"], summarize=self._summarize, format=messages)
        if surface := request.get("surface"):
            known = self._known | {message["seq"]: message for message in surface["fresh"]}
            self._known = {seq: known[seq] for seq in surface["order"]}
            self._history = [*self._known.values(), *surface["pending"]]
            self._tools = surface.get("tools", self._tools)

    def step(self) -> list[Json]:
        self.session.prepare(self._history, self._tools)
        return list(self._rewrites(self.session.surface))

    def overflow(self) -> list[Json]:
        # DSH restates its context after a cut, which would pass for progress and earn more retries.
        history = list(self._history)
        while history and messages.read(history[-1])[0].form == messages.FROM_HOST:
            history.pop()
        smaller = self.session.recover_overflow(history)
        return [] if smaller is None else list(self._rewrites(self.session.surface))

    def reply(self, usage: Json | None, first: bool) -> None:
        """Record a reply. DSH shows its `first` request only now, so that is counted here too."""
        if first:
            self.session.prepare(self._history[:-1], self._tools)
        self.session.record_usage(_usage(usage))
        self.session.follow(self._history)

    def _rewrites(self, nodes: Sequence[Node]) -> Iterator[Json]:
        """Where `nodes` differ from DSH's surface. A note's index is that of the last it replaces.

        Messages that DSH has yet to append cannot be replaced. The session replays the cut at
        the next step, as it does any cut that DSH has not made.
        """
        start = 0
        for node in nodes:
            first, last = self._history[start], self._history[node.index]
            start = node.index + 1
            if "seq" not in last:
                return
            if node.at is None:
                yield {"start": first["seq"], "end": last["seq"], "note": node.text}
            elif node.role == "tool" and node.edited and node.text != messages.read(last)[0].text:
                yield {"seq": last["seq"], "text": node.text}

    def _summarize(self, request: SummaryRequest) -> Summary:
        """Have DSH compact the range. The rewrites of this step then replace its checkpoint."""
        nodes = self.session.surface[: len(request) - 1]
        stored = self._history[: min(len(self._known), nodes[-1].index + 1)]
        seqs = [message["seq"] for message in stored if not message.get("head")]
        route = {"summarizationProvider": request.provider, "summarizationModel": request.model}
        answer = self._ask(
            {
                "rewrites": list(self._rewrites(nodes)),
                "start": seqs[0],
                "end": seqs[-1],
                "engine": {**route, "maxTokens": request.max_tokens},
            }
        )
        if "error" in answer:
            raise TokenOptimizerError(f"DSH made no summary ({answer['error']})")
        return Summary(answer["text"], _usage(answer.get("usage")), committed=True)


def _usage(usage: Json | None) -> Usage | None:
    keys = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
    return Usage(*(usage.get(key, 0) for key in keys)) if usage else None
