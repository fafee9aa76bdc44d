"""Messages as plugins see them. Each provider's format is translated to and from these.

A node's *form* names what made its present text, such as a reducer. A *pointer* is a result whose
text refers to an earlier copy in the prompt instead of repeating it.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

Role = Literal["system", "user", "assistant", "tool"]
ORIGINAL = -1
FRESH = 0
WORDS = "words"
"""The form of a reply of which only the text is left."""
ALONE = "alone"
"""The form of a reply whose old reasoning has been left out."""
RESTORED = "restored"
"""The form of a pointer that got its text back, because the copy that it referred to went."""


def encode(text: str) -> bytes:
    """UTF-8 that also carries lone surrogates, which hosts produce when they cut a line."""
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def spill_id(text: str) -> str:
    """The name under which `text` is archived."""
    return "sha256:" + hashlib.sha256(encode(text)).hexdigest()


@dataclass(frozen=True)
class Call:
    """One tool call. `arguments` is the text that the model wrote, normally a JSON object."""

    id: str
    name: str
    arguments: str
    nested: bool = False
    """Whether the call came from a program that the provider runs, which reads the result."""

    @cached_property
    def parsed(self) -> Mapping[str, Any]:
        """The arguments by name. Free-form input, such as a patch, is under `input`."""
        try:
            value = json.loads(self.arguments)
        except (ValueError, RecursionError):
            value = None
        return value if isinstance(value, dict) else {"input": self.arguments}


@dataclass(frozen=True)
class Media:
    """A block that is not text. `data` is its URL, its base64 or its JSON."""

    kind: Literal["image", "structured", "compaction", "other"]
    """`structured` marks a result that its framework reads back, so its text has to stay.
    `compaction` is the provider's own summary of all that is before it."""
    data: str
    size: tuple[int, int] | None = None


class Place(NamedTuple):
    """Where a node came from: part `part` of `parts` in the caller's message number `message`."""

    message: int
    part: int
    parts: int


@dataclass(frozen=True, slots=True)
class Node:
    """One thing that the model sees: a message, or one tool result within a message."""

    # A format fills these.
    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    is_error: bool = False
    media: tuple[Media, ...] = ()
    blocks: tuple[str, ...] = ()
    """Its text blocks, if it has several. In `text` each starts on a new line."""
    reasoning: str = ""
    signed: bool = False
    """Whether its reasoning is signed or encrypted by the provider."""
    sealed: str = ""
    """That signature or encrypted text. Its length tells how much reasoning is billed."""
    only_reasoning: bool = False
    """It is an item of reasoning alone, as the Responses API has them."""
    needs_reasoning: bool = False
    """The provider refuses it without the item of reasoning that led to it."""
    breakpoints: tuple[int, ...] = ()
    """The lifetime, in seconds, of each cache marker that the caller put in its message."""
    is_running: bool = False
    """A result that leaves its call open, so that a later one can follow."""
    joined: bool = False
    """Whether it continues the node before, so that no cut may separate them.

    A server tool's late result is an example.
    """
    settled: bool = False
    """Whether the host has already decided how this result is shown, so no policy is asked."""

    # The session fills these.
    key: str = ""
    """The node's permanent name, which stays the same when its text is edited."""
    hash: str = ""
    """The hash of the text as it first arrived."""
    index: int = 0
    """Its place among the nodes of the caller's history."""
    at: Place | None = None
    """Where it came from; None for a note of ours."""
    call: Call | None = None
    """The call that a result answers."""
    tokens: int = 0
    baseline: int = 0
    """The tokens that it would cost with no optimizer."""

    # An edit fills these.
    version: int = ORIGINAL
    """ORIGINAL, FRESH for a result that was changed when new, else the number of the cut."""
    form: str = ""
    """The reducer or stage that made `text`."""
    spill: str = ""
    """The archive id of the original that `text` replaces."""
    needs: tuple[str, ...] = ()
    """The keys of the nodes that `text` points to."""
    words: tuple[str, ...] = ()
    """The user's messages that this node carries, if it is a compaction checkpoint."""

    memo: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Where a plugin may cache what it works out from this form of the node."""

    @property
    def edited(self) -> bool:
        return self.version != ORIGINAL

    @property
    def is_current(self) -> bool:
        """Whether no cut has taken anything from it."""
        return self.version <= FRESH or self.form == RESTORED

    @property
    def text_hash(self) -> str:
        """The hash of the text that it shows, however that is divided into blocks."""
        return spill_id("".join(self.blocks) or self.text)

    @property
    def original_id(self) -> str:
        """The archive id of its original: `spill` if it has one, else the id of its own text."""
        return self.spill or spill_id(self.text)

    @property
    def tool(self) -> str:
        return self.call.name if self.call else ""


@dataclass(frozen=True)
class Tool:
    """A tool to offer the model. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class SummaryRequest(list[Any]):
    """The messages of a summary request, with the provider, model and token limit to use."""

    def __init__(
        self, messages: Iterable[Any], provider: str | None, model: str | None, max_tokens: int
    ) -> None:
        super().__init__(messages)
        self.provider, self.model, self.max_tokens = provider, model, max_tokens


@dataclass(frozen=True)
class Summary:
    """A summariser's reply."""

    text: str
    usage: Any = None
    """A `Usage`, or the provider's own usage object."""
    cut_off: bool = False
    """The reply stopped at its token limit."""
    committed: bool = False
    """Whether the host has already put it in place of the messages, so it cannot be rejected."""
