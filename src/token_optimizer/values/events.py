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
    """The form that a new result was given."""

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
    """The node after which it applies, so that a rewind past that node undoes it."""
    component: str
    details: Mapping[str, Any]
    edits: list[StoredEdit]
    invalidates: bool
    """Whether the signed reasoning after its first edit is left out, as the model binds it."""
    reasoningThrough: str | None
    """The node up to which signed reasoning is left out as old."""
    nextCut: str | None
    tokensBefore: int
    tokensAfter: int
    exact: bool
    cached: int
    """How many leading nodes the provider can still read from its cache."""
    baselineCached: int
    """The tokens of history that it could have read without the cut."""


class Money(TypedDict):
    """What an event adds to the two bills, and the bills so far, in the currency of the prices."""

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
    """The prefixes at which we placed a breakpoint."""


class Request(Money):
    tip: str
    """The key of its last node."""
    model: str | None
    forecast: dict[str, Any]
    """The fields of a `Forecast`."""
    counted: int
    """Its tokens by our own count, before usage corrects that."""
    edited: bool
    """Whether it differs from the request before in more than having grown."""
    history: int
    """The baseline's tokens, had no window limited them."""
    cache: Cache
    hasTools: bool
    hasSteps: bool
    marksEnd: bool
    """With the two above, what a side request would differ in."""
    retrievalTokens: int
    """The tokens of the reply before it, if all that reply did was retrieve."""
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
"""The provider refused our form of a request. `stops` says that no more are changed."""
RETRIEVAL = Kind[Retrieval]("retrieval")
SUMMARY_START = Kind[SummaryEnd]("compaction/start")
SUMMARY = Kind[Facts]("compaction/summary")
SUMMARY_END = Kind[SummaryEnd]("compaction/end")
OVERFLOW = Kind[Facts]("compaction/overflow")
SKIP = Kind[Facts]("skip")
FAILURE = Kind[Failure]("failure")
