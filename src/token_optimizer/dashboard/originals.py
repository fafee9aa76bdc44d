"""The page of an archived original, beside what the model saw in its place."""

from __future__ import annotations

from token_optimizer import ArchiveError
from token_optimizer.dashboard import reading
from token_optimizer.dashboard.catalog import Catalog
from token_optimizer.dashboard.links import Address, NotFound
from token_optimizer.dashboard.pages import Values
from token_optimizer.originals.excerpts import Document
from token_optimizer.originals.selection import MAX_QUERY_CHARS


def original(catalog: Catalog, address: Address) -> Values:
    record = catalog.record(address.text("id"))
    changes = catalog.timeline(record).changes
    change = next((each for each in changes if each.id == address.text("change")), None)
    if change is None:
        raise NotFound("This session made no such change.")
    query = address.text("query")[:MAX_QUERY_CHARS]
    values: Values = {
        "id": record.id,
        "change": change,
        "query": query,
        "seen": reading.Page(Document(change.text), address.number("seen")),
        "kept": {line.strip() for line in change.text.split("\n")} - {""},
        "problem": "Nothing was archived for it, as no text was left out.",
    }
    # Of a call's result, arguments and reasoning, the longest is what the cut was about.
    spills = [address.text("spill")] if address.text("spill") else change.originals.values()
    try:
        artifacts = [catalog.original(record, spill) for spill in spills]
    except (ArchiveError, OSError) as error:
        return values | {"problem": f"It cannot be read: {error}"}
    if not artifacts:
        return values
    artifact = max(artifacts, key=lambda each: len(each.text))
    document = artifact.document if address.text("raw") else artifact.document.readable
    matches = address.paged(reading.find(document, query))
    return values | {
        "problem": None,
        "artifact": artifact,
        "matches": matches,
        "found": [(at, reading.around(document, at, len(query))) for at in matches.shown],
        "page": reading.Page(document, address.number("at")),
    }
