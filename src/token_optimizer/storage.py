"""Owner-only files that appear whole or not at all."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import IO, Any


def make_private_folder(path: Path) -> None:
    """Create `path` and any missing parents, each for its owner only."""
    if not path.is_dir():
        if path.parent != path:
            make_private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)


def open_private(path: Path, mode: str) -> IO[Any]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def write_once(path: Path, data: bytes) -> bool:
    """Durably create `path` unless it exists. Returns whether it now holds `data`."""
    with suppress(FileNotFoundError):
        return path.read_bytes() == data
    make_private_folder(path.parent)
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open_private(temporary, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(temporary, path)
        except OSError:
            if path.exists():
                return path.read_bytes() == data
            temporary.replace(path)  # The file system has no hard links.
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(path.parent)
    return True


def _sync_folder(path: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
