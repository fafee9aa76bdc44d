"""What the selector shows in place of a result, and the references that lead back to it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote

from token_optimizer.reducers import signs
from token_optimizer.reducers.classic import normalise
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.placeholders import short
from token_optimizer.values.messages import Node

CURRENT = "current"
"""The session name in a new result's reference, so equal histories give equal bytes."""
CLEARED = "[Old tool result content cleared from active context]"

_REFERENCE = re.compile(r"session://(.+)/(event|tailtrim)/([0-9]{1,15})")
_VERDICT = re.compile(r"(?i)\b(?:exit(?:ed)? (?:code|status)|assert(?:ion)?|oom)\b")
_ANCHOR_CHARS, _NAME_CHARS = 360, 100


@dataclass(frozen=True)
class Source:
    """A result as it first arrived, and the id that it is or will be archived under."""

    text: str
    spill: str
    tool: str
    is_error: bool
    session: str

    @property
    def ref(self) -> str:
        return reference(self.session, "event", self.spill)


def number(spill: str) -> int:
    """The number in a reference: the start of the text's hash, so the archive can resolve it."""
    return int(short(spill).removeprefix("sha256:"), 16)


def reference(session: str, kind: str, spill: str) -> str:
    name = quote(session, safe="")
    return f"session://{name if len(name) <= _NAME_CHARS else CURRENT}/{kind}/{number(spill)}"


def parse(ref: str) -> tuple[str, str, str] | None:
    """The session, the kind and the short archive id that a reference names."""
    found = _REFERENCE.fullmatch(ref)
    return (unquote(found[1]), found[2], f"sha256:{int(found[3]):012x}") if found else None


def whole(source: Source, form: str) -> tuple[str, str]:
    """The text for a result of which nothing is kept, and its form. An error keeps its evidence."""
    if source.is_error:
        return placeholder(source), "error-evidence-placeholder"
    lines = [
        "[Tool result reduced to satisfy the completed-step aggregate budget]",
        f"tool: {_name(source.tool)}",
        f"source: {source.ref}",
        "Use context_compression_retrieve with this source if the omitted evidence is necessary.",
    ]
    return "\n".join(lines), form


def placeholder(source: Source) -> str:
    lines = [
        CLEARED,
        f"tool: {_name(source.tool)}",
        f"status: {'error' if source.is_error else 'completed'}",
        f"original_chars: {len(source.text)}",
        f"source: {source.ref}",
        f'retrieve: context_compression_retrieve({{"ref":"{source.ref}"}})',
    ]
    anchor = _anchor(source.text)
    return "\n".join([*lines, f"retained_anchor: {anchor}"] if anchor else lines)


def named(text: str, source: Source) -> str:
    """`text` with the archive id, which an old result carries in place of the long marker."""
    return f"{text}\nspill_id: {short(source.spill)}"


def head_and_tail(source: Source, head: int, tail: int) -> str:
    text, end = source.text, len(source.text) - tail
    advice = f"source={source.ref}; use context_compression_retrieve if needed"
    gap = f"[... tool result middle pruned; {advice} ...]\n\n{Places(text).gap(head, end)}"
    return f"{text[:head]}\n\n{gap}\n{text[end:]}"


def group_note(ref: str, results: Sequence[Node], spills: Sequence[tuple[str, str]]) -> str:
    """`spills` holds, for each call, the ids of its arguments and of its result."""
    lines = [
        "[TailTrim: completed tool-call group]",
        f"ref: {ref}",
        f"tools: {', '.join(_name(node.tool) for node in results)}",
        f"source_event_seqs: {', '.join(str(number(result)) for _, result in spills)}",
        "use context_compression_retrieve with this TailTrim ref if needed",
        f"arguments: {', '.join(short(arguments) for arguments, _ in spills)}",
        f"results: {', '.join(short(result) for _, result in spills)}",
    ]
    return "\n".join(lines)


def _name(tool: str) -> str:
    return " ".join(tool[:_NAME_CHARS].split()) or "unknown"


def _anchor(text: str) -> str:
    """The first line that reports trouble or an exit status, or else the last line."""
    lines = normalise(text).strip().split("\n")
    pieces = (piece for line in lines for piece in _pieces(line.strip()))
    return next(filter(_is_important, pieces), lines[-1].strip()[:_ANCHOR_CHARS]).strip()


def _pieces(line: str) -> Iterator[str]:
    """A long line in overlapping parts, so that the part which is kept holds the word."""
    return (line[at : at + _ANCHOR_CHARS] for at in range(0, len(line), _ANCHOR_CHARS // 2))


def _is_important(text: str) -> bool:
    return signs.failing(text) or signs.warning(text) or _VERDICT.search(text) is not None
