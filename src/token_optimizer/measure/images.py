"""Estimates of the tokens that an image takes. A provider's own resizing cannot be observed."""

import base64
import struct
from math import ceil, floor, sqrt

from token_optimizer.measure.models import Traits, traits_of

Size = tuple[int, int]

_MAX_SIDE = 2**31
_DEEPSEEK_UNKNOWN = 256
#: Anthropic's published rule, which stands in for every model that has no formula here.
_PIXELS_PER_TOKEN, _LONG_EDGE, _LONGER_EDGE, _USUAL_TOKENS = 750, 1568, 2576, 1600
#: Base64 characters searched for the size. A JPEG's metadata comes before it.
_HEADER_CHARS = 2**19
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_tokens(model: str | Traits | None, size: Size | None) -> int:
    """An estimate for an image of `size` (width, height), or of unknown size."""
    traits = model if isinstance(model, Traits) else traits_of(model)
    if size is None or not all(type(side) is int and 0 < side < _MAX_SIDE for side in size):
        return _USUAL_TOKENS if traits.images == "pixels" else _DEEPSEEK_UNKNOWN
    if traits.images != "pixels":
        return deepseek_v4(*size) if traits.images == "deepseek-v4" else deepseek_v41(*size)
    most = traits.max_image_tokens
    scale = min(1, (_LONG_EDGE if most <= _USUAL_TOKENS else _LONGER_EDGE) / max(size))
    return min(most, ceil(size[0] * size[1] * scale**2 / _PIXELS_PER_TOKEN))


def deepseek_v4(width: int, height: int, position: int = 1) -> int:
    """Tokens under V4 Vision, at most 384.

    Up to three tokens of padding depend on the image's token `position`, which is seldom known.
    The default gives the midpoint, rounded up.
    """
    width, height = _enlarged(min(width, 8 * height), height, 147_456)
    rows, columns = _cells(height), _cells(width)
    budget = 381
    while (tokens := _v4_tokens(rows, columns)) > budget:
        rows, columns = _shrunk(width, height, budget, row_step=2)
        budget -= 1
    return tokens + 3 - position % 4


def deepseek_v41(width: int, height: int) -> int:
    """Tokens under V4.1, at most 1,024."""
    width, height = _enlarged(width, height, 295_936)
    rows, columns = _cells(height), _cells(width)
    if rows * (columns + 1) + 2 > 1024:
        rows, columns = _shrunk(width, height, 1024, row_step=1)
    return rows * (columns + 1) + 2


def _v4_tokens(rows: int, columns: int) -> int:
    pairs = ceil(rows / 2) * (columns + 1)
    return 2 * pairs + 2 + 2 * (pairs % 2)


def _cells(pixels: int) -> int:
    """A token covers three patches of 14 pixels each way."""
    return ceil(ceil(pixels / 14) / 3)


def _enlarged(width: int, height: int, least_area: int) -> Size:
    scale = max(1, sqrt(least_area / (width * height)))
    return floor(width * scale), floor(height * scale)


def _shrunk(width: int, height: int, budget: int, row_step: int) -> tuple[int, int]:
    """The rows and columns of the largest grid of the image's shape that fits `budget`."""
    room, aspect = budget - 2, height / width
    x = sqrt(room / aspect + 0.25) - 0.5
    y = x * aspect
    if x < 1:
        return room // 2 // row_step * row_step, 1
    if y < row_step:
        return row_step, room // row_step - 1
    scale = min(42 * floor(x) / width, 42 * (floor(y) // row_step * row_step) / height)
    return ceil(floor(height * scale / 14) / 3), ceil(floor(width * scale / 14) / 3)


def image_size(encoded: str) -> Size | None:
    """Width and height from the header of a PNG, JPEG, GIF or WebP, as base64 or a `data:` URL."""
    head = "".join(encoded[:_HEADER_CHARS].rpartition(",")[2].split())
    try:
        return _header_size(base64.b64decode(head[: len(head) // 4 * 4]))
    except (ValueError, struct.error):
        return None


def _header_size(data: bytes) -> Size | None:
    if data.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8"):
        return _jpeg_size(data)
    match data[8:16]:
        case b"WEBPVP8 ":
            width, height = struct.unpack_from("<HH", data, 26)
            return width & 0x3FFF, height & 0x3FFF
        case b"WEBPVP8L":
            (bits,) = struct.unpack_from("<I", data, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"WEBPVP8X":
            width, height = struct.unpack_from("3s3s", data, 24)
            return int.from_bytes(width, "little") + 1, int.from_bytes(height, "little") + 1
    return None


def _jpeg_size(data: bytes) -> Size:
    offset = 2
    while True:  # Ends at the frame header, or with struct.error where the data does.
        marker, length, height, width = struct.unpack_from(">xBHxHH", data, offset)
        if marker in _JPEG_FRAMES:
            return width, height
        offset += 1 if marker == 0xFF else 2 + length
