"""From a file, compressed or not, to its JSON values, within limits."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zstandard

from token_optimizer.replay.logs.recording import UnreadableLog

MAX_BYTES = 256 * 2**20
#: Parsed values take far more memory than their text, so their number has a limit of its own.
MAX_VALUES = 20_000_000
MAX_DEPTH = 200

_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # Files joined end to end have a BOM in the middle.


class Records:
    """The JSON values of a file, one after another: JSON and JSON Lines alike."""

    def __init__(self, path: Path) -> None:
        self._text = _text(path)
        #: Where the value that was read last begins.
        self.line = 1
        #: Whether the last line was cut short, as it is while a log is being written.
        self.unfinished = False

    def __iter__(self) -> Iterator[Any]:
        text, decoder = self._text, json.JSONDecoder()
        self.line, start, end = 1, 0, 0
        while found := _NOT_SPACE.search(text, end):
            self.line += text.count("\n", start, found.start())
            start = found.start()
            try:
                value, end = decoder.raw_decode(text, start)
            except RecursionError:
                raise self._too_deep() from None
            except json.JSONDecodeError as error:
                if end and text[start] in "{[" and "\n" not in text[start:].rstrip():
                    self.unfinished = True
                    return
                raise UnreadableLog(f"not valid JSON: {error}") from None
            except ValueError:
                raise UnreadableLog(f"line {self.line} holds a number too long to read") from None
            self._check_depth(value)
            yield value

    def _check_depth(self, value: Any) -> None:
        level: list[Any] = [[value]]
        for _ in range(MAX_DEPTH + 1):
            level = [
                child
                for parent in level
                for child in (parent.values() if isinstance(parent, dict) else parent)
                if isinstance(child, dict | list)
            ]
            if not level:
                return
        raise self._too_deep()

    def _too_deep(self) -> UnreadableLog:
        return UnreadableLog(
            f"line {self.line} is nested deeper than the limit of {MAX_DEPTH} levels"
        )


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = _drain(file.read)
        if data.startswith(b"\x1f\x8b"):
            data = _drain(gzip.GzipFile(fileobj=io.BytesIO(data)).read1)
        if data.startswith(zstandard.FRAME_HEADER):
            frames = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            data = _drain(frames.read)
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise UnreadableLog(f"the compressed data is damaged: {error}") from None
    except OSError as error:
        raise UnreadableLog(error.strerror) from None
    if sum(map(data.count, b",[{\n")) > MAX_VALUES:
        raise UnreadableLog(f"more than the limit of {MAX_VALUES:,} JSON values")
    try:
        # An incremental decoder holds back a last character that is only half written.
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)
    except UnicodeDecodeError as error:
        raise UnreadableLog(f"not UTF-8 text (at byte {error.start})") from None


def _drain(read: Callable[[int], bytes]) -> bytes:
    data = io.BytesIO()
    with suppress(EOFError):  # A gzip stream that is still being written.
        while chunk := read(2**20):
            if data.tell() + len(chunk) > MAX_BYTES:
                raise UnreadableLog(f"larger than the limit of {MAX_BYTES >> 20} MiB, uncompressed")
            data.write(chunk)
    return data.getvalue()
