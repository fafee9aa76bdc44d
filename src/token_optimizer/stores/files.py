"""Owner-only files that appear whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

_OPEN_AT_ONCE, _SYNCED_AT_ONCE = 64, 6


def make_private_folder(path: Path) -> None:
    """Create `path` and any missing parents, each for its owner only."""
    if not path.is_dir():
        if path.parent != path:
            make_private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)


def open_private(path: Path, mode: str) -> IO[Any]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def bytes_in(paths: Iterable[Path]) -> int:
    total = 0
    with suppress(FileNotFoundError):  # A folder that is being purged.
        for path in paths:
            with suppress(FileNotFoundError):  # A running agent's temporary file.
                total += path.stat().st_size if path.is_file() else 0
    return total


def write_once(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """Durably create the files that do not exist. Returns the names of any that hold other data."""
    new, different = [], []
    for name, data in files.items():
        if not (path := folder / name).exists():
            new.append((path, data))
        elif path.read_bytes() != data:
            different.append(name)
    if new:
        make_private_folder(folder)
        for at in range(0, len(new), _OPEN_AT_ONCE):
            different += _create(new[at : at + _OPEN_AT_ONCE])
        _sync_folder(folder)
    return different


def _create(files: Sequence[tuple[Path, bytes]]) -> list[str]:
    """Write them all before syncing any, so that the file system can commit them together."""
    prefix = os.urandom(8).hex()
    temporaries = [path.with_name(f".{prefix}-{at}.tmp") for at, (path, _) in enumerate(files)]
    try:
        with ExitStack() as stack:
            opened = [stack.enter_context(open_private(path, "xb")) for path in temporaries]
            for file, (_, data) in zip(opened, files, strict=True):
                file.write(data)
                file.flush()
            _sync([file.fileno() for file in opened])
        pairs = zip(temporaries, files, strict=True)
        return [path.name for each, (path, data) in pairs if not _publish(each, path, data)]
    finally:
        for temporary in temporaries:
            temporary.unlink(missing_ok=True)


def _sync(descriptors: Sequence[int]) -> None:
    if len(descriptors) < _SYNCED_AT_ONCE:
        for descriptor in descriptors:
            os.fsync(descriptor)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_SYNCED_AT_ONCE) as pool:
        list(pool.map(os.fsync, descriptors))


def _publish(temporary: Path, path: Path, data: bytes) -> bool:
    try:
        os.link(temporary, path)
    except OSError:
        if path.exists():
            return path.read_bytes() == data
        temporary.replace(path)  # The file system has no hard links.
    return True


def _sync_folder(path: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
