"""An archived original beside what the model saw. Either may be huge, so both come in pages."""

from __future__ import annotations

import re
from collections.abc import Iterator

from token_optimizer import ArchiveError, Host
from token_optimizer.dashboard.links import Address, NotFound
from token_optimizer.dashboard.markup import Child, Html, note, section, tag
from token_optimizer.dashboard.pages import Page, record_at
from token_optimizer.dashboard.timeline import Timeline
from token_optimizer.originals import excerpts
from token_optimizer.originals.selection import MAX_QUERY_CHARS
from token_optimizer.reducers.placeholders import short
from token_optimizer.values.results import Artifact

PAGE_CHARS = 100_000
PAGE_LINES = 2000
_SPILL = re.compile(r"(sha256:[0-9a-f]{12,64})")


def original(host: Host, address: Address) -> Page:
    record = record_at(host, address)
    changes = Timeline(host.log.events(record.id)).changes
    change = next((each for each in changes if each.id == address.query.get("change")), None)
    if change is None:
        raise NotFound("This session made no such change.")
    named = _SPILL.search(change.text)
    spill = address.query.get("spill") or change.spill or (named[0] if named else "")
    try:
        artifact = host.context.load(host.agent_of(record), spill)
        left = _original(address, artifact, change.text)
    except (ArchiveError, OSError) as error:
        left = [tag("p", f"It cannot be read: {error}", class_="bad")]
    lines, pager = _page(address, excerpts.Document(change.text), "seen")
    seen = tag("pre", *(tag("span", *_linked(address, line)) for _, line in lines), tabindex=0)
    about = f" · from request {change.request:,} · reducer: {change.how}"
    panes = section(f"Original {short(spill)}", *left), section("What the model saw", pager, seen)
    return change.what, [
        tag("h1", change.what),
        tag("p", address.to(record.id, "/session", id=record.id), about, class_="lead"),
        _search(address),
        tag("div", *panes, class_="pair"),
    ]


def _original(address: Address, artifact: Artifact, seen: str) -> list[Child]:
    if query := address.query.get("query", "")[:MAX_QUERY_CHARS]:
        return _matches(address, artifact.document, query)
    lines, pager = _page(address, artifact.document, "offset")
    kept = {line.strip() for line in seen.split("\n")} - {""}
    spans = (
        tag(
            "span",
            *_linked(address, line),
            data_line=number,
            class_=line.strip() in kept and "kept",
        )
        for number, line in lines
    )
    key = note("Tinted lines also appear whole in what the model saw.")
    return [pager, tag("pre", *spans, tabindex=0), key]


def _matches(address: Address, document: excerpts.Document, query: str) -> list[Child]:
    found = excerpts.search(document, query, 0, PAGE_CHARS).split("\n")
    # The first line advises a model on the arguments of its next call.
    summary = found[0].partition(": repeat")[0]
    back = address.varied("Show the whole text", query="")
    heading = tag("p", tag("span", summary, class_="quiet"), back, class_="pager")
    return [heading, tag("pre", *(tag("span", line) for line in found[1:]), tabindex=0)]


def _page(
    address: Address, document: excerpts.Document, name: str
) -> tuple[list[tuple[int, str]], Html]:
    """Numbered lines from the offset that the query has under `name`, and the links to the rest."""
    size = len(document.text)
    start = min(address.number(name), max(0, size - 1))
    first = document.line_at(start)
    end = min(start + PAGE_CHARS, document.start_of(first + PAGE_LINES))
    if end < size and (whole_lines := document.start_of(document.line_at(end))) > start:
        end = whole_lines
    lines = document.text[start:end].replace("\r\n", "\n").removesuffix("\n").split("\n")

    def link(label: str, offset: int) -> Html:
        return address.varied(label, **{name: offset})

    def ending_at(offset: int) -> int:
        by_lines = document.start_of(document.line_at(offset - 1) - PAGE_LINES + 1)
        return max(offset - PAGE_CHARS, by_lines)

    place = f"Lines {first:,} to {first + len(lines) - 1:,} of {document.line_count:,}"
    pager = tag(
        "p",
        tag("span", f"{place} · {size:,} characters", class_="quiet"),
        link("Previous", ending_at(start)) if start else None,
        *((link("Next", end), link("End", ending_at(size))) if end < size else ()),
        class_="pager",
    )
    return list(enumerate(lines, first)), pager


def _linked(address: Address, line: str) -> Iterator[Child]:
    """A note or a transcript names other originals, and each name opens its own."""
    for at, piece in enumerate(_SPILL.split(line)):
        yield address.varied(piece, spill=piece, offset=0, query="") if at % 2 else piece


def _search(address: Address) -> Html:
    carried = (
        tag("input", type="hidden", name=key, value=address.query[key])
        for key in ("token", "id", "change", "spill")
        if key in address.query
    )
    label, query = "Search the original", address.query.get("query")
    box = tag(
        "input", type="search", name="query", value=query, placeholder=label, aria_label=label
    )
    return tag("form", *carried, box, tag("button", "Search"))
