"""The kinds of event in a session's log, each with the type of its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from token_optimizer.values.log import Kind


class StoredEdit(TypedDict):
    keys: Sequence[str]
    text: str | None
    form: str
    spill: str
    note: bool
    needs: Sequence[str]
    words: Sequence[str]
    version: int
    baseline: int
    call_id: str
    hash: str
    keeps_media: bool
    spoken: Sequence[str]


class Result(TypedDict):
    """What was decided about a new tool result."""

    key: str
    tool: str
    reason: str
    originalChars: int
    tokensBefore: int
    tokensAfter: int
    exact: bool
    subject: NotRequired[str]
    """The start of its call's command, or its file. Only for a result that may be cut."""
    mode: NotRequired[str]
    savedChars: NotRequired[int]
    edit: NotRequired[StoredEdit]


class Cut(TypedDict):
    """Edits of several nodes, made together."""

    version: int
    anchor: str
    """The key of the node after which the cut applies. A history without that node is not cut."""
    component: str
    details: Mapping[str, Any]
    edits: list[StoredEdit]
    invalidates: bool
    """Whether signed reasoning after the first edit is left out.

    Some models accept signed reasoning only if the text before it is unchanged.
    """
    reasoningThrough: str | None
    """The node up to which signed reasoning is left out as old."""
    nextCut: str | None
    tokensBefore: int
    tokensAfter: int
    exact: bool
    cached: int
    """How many leading nodes the provider can still read from its cache."""
    baselineCached: int
    """The tokens of history that the provider could have read from its cache without the cut."""


class Money(TypedDict):
    """What an event adds to the real bill and to the baseline (the bill with no optimizer).

    `spent` and `baselineSpent` are the totals so far. All are in the currency of the prices.
    """

    cost: float
    baselineCost: float
    spent: float
    baselineSpent: float


class Cache(TypedDict):
    """What a request leaves in the provider's cache."""

    head: str
    """A digest of its model, system prompt and tools."""
    seconds: int | None
    entries: list[list[int]]
    """Each stored prefix, as its number of nodes and their digest. The first is the longest."""
    held: list[int]
    """The lengths, in nodes, of the prefixes at which we placed a cache breakpoint."""


class Request(Money):
    tip: str
    """The key of its last node."""
    model: str | None
    forecast: dict[str, Any]
    """The fields of a `Forecast`."""
    counted: int
    """Its tokens by our own count, before usage corrects that."""
    edited: bool
    """Whether it changes anything of the request before, rather than only appending to it."""
    history: int
    """The baseline's tokens, before they are capped at the context window."""
    cache: Cache
    hasTools: bool
    hasSteps: bool
    marksEnd: bool
    """Whether the caller put a cache breakpoint on the last message.

    This, `hasTools` and `hasSteps` are what a later side request is recognised by.
    """
    retrievalTokens: int
    """The tokens of the reply before it, if that reply only called the retrieval tool."""
    window: int | None
    threshold: int | None
    exact: bool
    priced: bool


class Learned(TypedDict):
    """What a session's usage has shown about its provider."""

    scale: float
    """Billed tokens over those that the table of models predicts."""
    grown: list[float]
    """How much the prompt has grown in all: as predicted, and as billed."""
    last: list[float]
    """The last request's time, and its tokens as predicted and as billed."""
    uncounted: int
    """The billed tokens that our count lacks, such as a system prompt that we are not given."""
    uncachedRequests: int
    """How many requests in a row neither read nor wrote the cache."""
    lostPrefixes: int
    """How many cuts lost the prefix that they should have kept."""
    seconds: int | None
    """How long the cache has been seen to last."""


class Billed(Money):
    """A reply's usage. Its costs correct those that were forecast for its request."""

    usage: dict[str, int]
    model: str | None
    correction: int
    """The billed prompt tokens less the forecast ones."""
    learned: Learned


class SummaryEnd(TypedDict):
    compactionId: str
    pressure: int
    error: NotRequired[str]
    usage: NotRequired[dict[str, int]]
    measured: NotRequired[bool]
    """Whether `usage` is the provider's, and not our count."""
    cost: NotRequired[float]


class Retrieval(TypedDict):
    tool: str
    tokens: int
    failed: bool


class Failure(TypedDict):
    operation: str
    errorName: str
    errorMessage: str


class Relayed(TypedDict):
    """A reply that passed through the proxy, whether or not its request was changed."""

    cost: float | None
    """At list prices. None if the reply has no usage, or its model no known price."""


Facts = Mapping[str, Any]

START = Kind[Facts]("session/start")
INHERITED = Kind[Facts]("session/inherited")
"""A fork's own copy of what it inherits, made when its parent is purged."""
RESULT = Kind[Result]("tool/result")
CUT = Kind[Cut]("surface/cut")
REQUEST = Kind[Request]("request")
SIDE_REQUEST = Kind[Mapping[str, int]]("request/side")
REFUSED = Kind[Money]("request/refused")
USAGE = Kind[Billed]("usage")
REPLY = Kind[Mapping[str, str]]("reply")
RELAYED = Kind[Relayed]("proxy/reply")
RESENT = Kind[Mapping[str, bool]]("proxy/resent")
"""The provider refused a changed request, so the proxy sent the client's own.

`stops` says that the session's later requests go unchanged.
"""
RETRIEVAL = Kind[Retrieval]("retrieval")
SUMMARY_START = Kind[SummaryEnd]("compaction/start")
SUMMARY = Kind[Facts]("compaction/summary")
SUMMARY_END = Kind[SummaryEnd]("compaction/end")
OVERFLOW = Kind[Facts]("compaction/overflow")
SKIP = Kind[Facts]("skip")
FAILURE = Kind[Failure]("failure")
