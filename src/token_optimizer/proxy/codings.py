"""The compression of HTTP bodies."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable

import brotli
import zstandard

MAX_BODY_BYTES = 64 * 2**20
"""Twice the largest body that Anthropic accepts. Checked before and after decompression."""
ERRORS = (OSError, EOFError, zlib.error, zstandard.ZstdError, brotli.error)
_PIECE = 2**20

_READERS: dict[str, Callable[[io.BytesIO], Callable[[int], bytes]]] = {
    "gzip": lambda source: gzip.GzipFile(fileobj=source).read,
    "deflate": lambda source: _inflater(source.getvalue()),
    "zstd": lambda source: (
        zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True).read
    ),
}
_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "deflate": lambda data: zlib.compress(data, 1),
    "zstd": lambda data: zstandard.compress(data, 1),
}


class TooLarge(Exception):
    """A body is past `MAX_BODY_BYTES`."""


def unpacked(data: bytes, coding: str) -> bytes:
    """Decompress a request's body. With a `coding` that we do not know, it is left as it is."""
    if coding not in _READERS:
        return data
    read, pieces, size = _READERS[coding](io.BytesIO(data)), [], 0
    while piece := read(_PIECE):
        if (size := size + len(piece)) > MAX_BODY_BYTES:
            raise TooLarge
        pieces.append(piece)
    return b"".join(pieces)


def packed(data: bytes, coding: str) -> bytes:
    return _PACKERS.get(coding, bytes)(data)


def stream_unpacker(coding: str) -> Callable[[bytes], bytes]:
    """Return a function that decompresses a reply's chunks, given in order."""
    if coding in ("gzip", "deflate"):
        return zlib.decompressobj(32 + zlib.MAX_WBITS).decompress
    if coding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    unpack: Callable[[bytes], bytes] = brotli.Decompressor().process if coding == "br" else bytes
    return unpack


def _inflater(data: bytes) -> Callable[[int], bytes]:
    inflater, unread = zlib.decompressobj(), [data]
    return lambda size: inflater.decompress(
        unread.pop() if unread else inflater.unconsumed_tail, size
    )
