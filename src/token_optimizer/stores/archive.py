"""The default archive: write-once files named by their hash, in a folder for each session."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from token_optimizer.errors import ArchiveError
from token_optimizer.stores import ids
from token_optimizer.stores.files import bytes_in, make_private_folder, open_private, write_once
from token_optimizer.values import Agent, Artifact, Holding
from token_optimizer.values.messages import encode

_SPARED = "purged"
"""The empty file that marks a folder which is kept only for a descendant."""
_FOLDER = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.purging)?")
_CHECKED_CHARS = 64_000_000
_CHECKED_FILES = 16
_REHASH_BELOW_BYTES = 1_000_000


class FileArchive:
    """An `Archive` under each session's own `archiveRoot`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._root = Path(settings["archiveRoot"])
        self._checked: OrderedDict[tuple[object, ...], Artifact] = OrderedDict()
        self._lock = threading.Lock()

    def start(self, agent: Agent) -> None:
        write_lineage(_root(agent), agent.id, agent.parent)

    def save(self, agent: Agent, texts: Sequence[str]) -> list[str]:
        return save(_root(agent), agent.id, agent.parent, texts)

    def load(self, agent: Agent, spill_id: str) -> Artifact:
        path = find(lineage(_root(agent), agent.id, agent.parent), spill_id)
        status = path.stat()
        if status.st_size < _REHASH_BELOW_BYTES:
            return read(path)
        # Hashing a large file for every page would make paging quadratic, so its checked text
        # is reused for as long as the file has not changed.
        state = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        with self._lock:
            artifact = self._checked.pop(state, None) or read(path)
            while len(self._checked) >= _CHECKED_FILES or (
                sum(len(each.text) for each in self._checked.values()) > _CHECKED_CHARS
            ):
                self._checked.popitem(last=False)
            self._checked[state] = artifact
        return artifact

    def ids(self, agent: Agent) -> Collection[str]:
        folders = lineage(_root(agent), agent.id, agent.parent)
        return [f"sha256:{path.stem}" for each in folders for path in _artifacts(each)]

    def version(self, agent: Agent) -> Hashable:
        """The folders' modification times. `save` keeps them, so only a deletion changes them."""
        root = _root(agent)
        folders = (
            lineage(root, agent.id, agent.parent) if agent.parent else [folder(root, agent.id)]
        )
        return tuple(_changed(f"{each}/artifacts") for each in folders)

    def holdings(self, known: Sequence[Agent]) -> list[Holding]:
        """List the session folders. Unknown ones are another host's, or the TypeScript plugin's."""
        agents = {folder(_root(agent), agent.id): agent for agent in known}
        found = (path for root in self._roots(known) for path in root.glob("sessions/*"))
        return [_holding(path, agents.get(path)) for path in found if _FOLDER.fullmatch(path.name)]

    def delete(self, going: Sequence[Holding], spared: Sequence[Holding]) -> None:
        for path in (Path(each.key) for each in going):
            # Moved away first, as a session that is running may be writing to it.
            with suppress(OSError):
                path = path.rename(
                    path.with_name(f"{path.name[:64]}.{os.urandom(4).hex()}.purging")
                )
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
        for each in spared:
            with suppress(FileNotFoundError):
                open_private(Path(each.key, _SPARED), "ab").close()

    def space(self, known: Sequence[Agent]) -> dict[str, int]:
        return {str(root): bytes_in(root.glob("sessions/**/*")) for root in self._roots(known)}

    def _roots(self, known: Sequence[Agent]) -> list[Path]:
        return sorted({self._root, *map(_root, known)})


@lru_cache(maxsize=4096)
def folder(root: Path, session: str) -> Path:
    return root / "sessions" / hashlib.sha256(encode(session)).hexdigest()


def write_lineage(root: Path, session: str, parent: str | None) -> None:
    record = json.dumps({"parentSessionId": parent}, ensure_ascii=False, separators=(",", ":"))
    # Made first, so that it is synced with the lineage and no result has to wait for it.
    make_private_folder(folder(root, session) / "artifacts")
    # A session that is resumed without its parent's name keeps the one on record.
    if write_once(folder(root, session), {"lineage.json": encode(record)}) and parent:
        raise ArchiveError("the archive records another parent for this session")
    with suppress(FileNotFoundError):  # It was purged, and has started again.
        (folder(root, session) / _SPARED).unlink()


def save(root: Path, session: str, parent: str | None, texts: Iterable[str]) -> list[str]:
    named = [(hashlib.sha256(data).hexdigest(), data) for data in map(encode, texts)]
    write_lineage(root, session, parent)
    artifacts = folder(root, session) / "artifacts"
    files = {f"{digest}.txt": data for digest, data in named}
    with _keeping_its_time(artifacts):
        # A file that does not match its own hash is damaged, so replace it.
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
    while current is not None and len(visited) < ids.MAX_LINEAGE:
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
    digits, found = ids.digits_of(spill_id), dict[str, Path]()
    for each in folders:
        if len(digits) < 64:
            found = {path.name: path for path in each.glob(f"artifacts/{digits}*.txt")} | found
        elif (path := each / "artifacts" / f"{digits}.txt").is_file():
            return path
    return ids.only(list(found.values()))


def read(path: Path) -> Artifact:
    return ids.checked(path.stem, path.read_bytes())


def _root(agent: Agent) -> Path:
    return _path(agent.settings["archiveRoot"])


_path = lru_cache(maxsize=64)(Path)


def _artifacts(session_folder: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        return list(session_folder.glob("artifacts/*.txt"))
    return []


def _holding(path: Path, agent: Agent | None) -> Holding:
    parent = agent and agent.parent
    with suppress(ArchiveError):  # A corrupt lineage gives no access, so it keeps nothing alive.
        parent = parent or parent_of(path)
    return Holding(
        str(path),
        agent.id if agent else None,
        str(folder(path.parent.parent, parent)) if parent else None,
        is_spared=bool(path.suffix) or (path / _SPARED).exists(),
        written=partial(_last_written, path),
        texts=lambda: {f"sha256:{each.stem}": bytes_in([each]) for each in _artifacts(path)},
        load=lambda spill_id: read(find([path], spill_id)),
    )


def _last_written(path: Path) -> float:
    times = (_changed(each) for each in [path / "lineage.json", *_artifacts(path)])
    return max((each[1] / 1e9 for each in times if each), default=time.time())


def _changed(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - it runs at every request
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


@contextmanager
def _keeping_its_time(path: Path) -> Iterator[None]:
    """Restore a folder's modification time after writing to it.

    The time is kept at least a second in the past, as file systems count in coarse steps.
    """
    before = _changed(path)
    yield
    with suppress(OSError):
        if before:
            os.utime(path, ns=(moment := min(before[1], time.time_ns() - 10**9), moment))
