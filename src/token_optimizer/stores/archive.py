"""The archive on disk: write-once files named by their hash, readable along a session's lineage."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from token_optimizer.errors import ArchiveError, InvalidId, Unavailable
from token_optimizer.stores.files import make_private_folder, write_once
from token_optimizer.values.messages import decode, encode
from token_optimizer.values.results import Artifact

MAX_LINEAGE = 64
_ID = re.compile(r"(?:sha256:)?([0-9a-f]{12,64})")


def folder(root: Path, session: str) -> Path:
    return root / "sessions" / hashlib.sha256(encode(session)).hexdigest()


def write_lineage(root: Path, session: str, parent: str | None) -> None:
    record = json.dumps({"parentSessionId": parent}, ensure_ascii=False, separators=(",", ":"))
    # Made first, so that it is synced with the lineage and no result has to wait for it.
    make_private_folder(folder(root, session) / "artifacts")
    # A session that is resumed without its parent's name keeps the one on record.
    if write_once(folder(root, session), {"lineage.json": encode(record)}) and parent:
        raise ArchiveError("the archive records another parent for this session")


def save(root: Path, session: str, parent: str | None, texts: Iterable[str]) -> list[str]:
    named = [(hashlib.sha256(data).hexdigest(), data) for data in map(encode, texts)]
    write_lineage(root, session, parent)
    artifacts = folder(root, session) / "artifacts"
    files = {f"{digest}.txt": data for digest, data in named}
    # A file that differs from the text of its own hash is damaged, and here is its true content.
    if damaged := write_once(artifacts, files):
        for name in damaged:
            (artifacts / name).unlink(missing_ok=True)
        if write_once(artifacts, {name: files[name] for name in damaged}):
            raise ArchiveError("the archive holds different content under this SPILL_ID")
    return [f"sha256:{digest}" for digest, _ in named]


def lineage(root: Path, session: str, parent: str | None) -> Iterator[Path]:
    """The folders that a session may read: its own, then its ancestors'."""
    visited: list[str] = []
    current: str | None = session
    while current is not None and len(visited) < MAX_LINEAGE:
        if current in visited:
            raise ArchiveError("the session lineage has a cycle")
        visited.append(current)
        yield (here := folder(root, current))
        current = parent if parent and len(visited) == 1 else parent_of(here)


def parent_of(session_folder: Path) -> str | None:
    try:
        parent = json.loads((session_folder / "lineage.json").read_bytes())["parentSessionId"]
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, RecursionError):
        parent = ""
    if parent is None or (isinstance(parent, str) and parent):
        return parent
    raise ArchiveError("the session lineage is corrupt")


def find(folders: Iterable[Path], spill_id: str) -> Path:
    """The artifact with this id, or the only one whose id starts this way."""
    if not (valid := _ID.fullmatch(spill_id)):
        raise InvalidId("invalid SPILL_ID")
    found: dict[str, Path] = {}
    for each in folders:
        if len(valid[1]) < 64:
            found = {path.name: path for path in each.glob(f"artifacts/{valid[1]}*.txt")} | found
        elif (path := each / "artifacts" / f"{valid[1]}.txt").is_file():
            return path
    if len(found) > 1:
        raise InvalidId("this SPILL_ID prefix is ambiguous; give more of it")
    if not found:
        raise Unavailable("SPILL_ID is unavailable for this session lineage")
    return found.popitem()[1]


def read(path: Path) -> Artifact:
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != path.stem:
        raise ArchiveError("the archived text is corrupt: it does not match its SPILL_ID hash")
    return Artifact(f"sha256:{path.stem}", decode(data))
