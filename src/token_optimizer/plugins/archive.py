"""The archive plugin: originals on disk, under each session's own `archiveRoot`."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

from token_optimizer.hookspecs import hookimpl
from token_optimizer.stores import archive
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import Artifact

_CHECKED_CHARS = 64_000_000
_CHECKED_FILES = 16
_REHASH_BELOW_BYTES = 1_000_000


class Archive:
    provides = "archive"

    def __init__(self) -> None:
        self._checked: OrderedDict[tuple[object, ...], Artifact] = OrderedDict()
        self._lock = threading.Lock()

    @hookimpl
    def session_start(self, agent: Agent) -> None:
        archive.write_lineage(_root(agent), agent.id, agent.parent)

    @hookimpl
    def archive_save(self, agent: Agent, texts: Sequence[str]) -> list[str]:
        return archive.save(_root(agent), agent.id, agent.parent, texts)

    @hookimpl
    def archive_load(self, agent: Agent, spill_id: str) -> Artifact:
        path = archive.find(archive.lineage(_root(agent), agent.id, agent.parent), spill_id)
        status = path.stat()
        if status.st_size < _REHASH_BELOW_BYTES:
            return archive.read(path)
        # Hashing a large file for every page would make paging quadratic, so its checked text
        # is reused for as long as the file has not changed.
        state = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        with self._lock:
            artifact = self._checked.pop(state, None) or archive.read(path)
            while len(self._checked) >= _CHECKED_FILES or (
                sum(len(each.text) for each in self._checked.values()) > _CHECKED_CHARS
            ):
                self._checked.popitem(last=False)
            self._checked[state] = artifact
        return artifact


def _root(agent: Agent) -> Path:
    return Path(agent.settings["archiveRoot"])
