import base64
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_optimizer.measure.images import deepseek_v4, deepseek_v41, image_size, image_tokens

QUICK = settings(derandomize=True, deadline=None, database=None)
SIDES = st.integers(1, 2**31 - 1) | st.integers(1, 5000)
HEADERS = {
    "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480),
    "gif": b"GIF89a" + struct.pack("<HH", 640, 480),
    "jpeg": b"\xff\xd8\xff\xe1\xea\x62"
    + b"\xff\xc0" * 30_000
    + b"\xff\xff\xc2\0\x11\x08"
    + struct.pack(">HH", 480, 640),
    "lossy webp": b"RIFF....WEBPVP8 .......\x9d\x01\x2a" + struct.pack("<HH", 640, 480),
    "lossless webp": b"RIFF....WEBPVP8L..../" + struct.pack("<I", 639 | 479 << 14),
    "extended webp": b"RIFF....WEBPVP8X........\x7f\x02\0\xdf\x01\0",
}


@pytest.mark.parametrize(
    ("width", "height", "position", "v4", "v41"),
    [
        (14, 14, 0, 117, 184),
        (240, 180, 0, 101, 194),
        (180, 240, 0, 113, 197),
        (640, 480, 0, 209, 206),
        (640, 480, 1, 208, 206),
        (640, 480, 766, 207, 206),
        (640, 480, 383, 206, 206),
        (800, 600, 209, 340, 317),
        (1024, 768, 0, 357, 496),
        (768, 1024, 0, 325, 502),
        (4096, 4096, 473, 348, 994),
        (4, 400, 0, 189, 392),
        (4200, 100, 249, 112, 305),
        (100, 4200, 361, 256, 402),
    ],
)
def test_published_counts(width, height, position, v4, v41):
    assert (deepseek_v4(width, height, position), deepseek_v41(width, height)) == (v4, v41)


@QUICK
@given(SIDES, SIDES)
def test_the_formulas_keep_their_bounds(width, height):
    assert 0 < deepseek_v4(width, height, 0) <= 384
    assert 0 < deepseek_v41(width, height) <= 1024
    assert 0 < image_tokens(None, (width, height)) <= 1600


@pytest.mark.parametrize(
    ("model", "size", "expected"),
    [
        ("deepseek-v4-flash-vision-exp", (640, 480), 206),
        ("deepseek-ai/DeepSeek-V4-Flash-Vision-Exp", (640, 480), 208),
        ("deepseek-flash", None, 256),
        ("deepseek-flash", (0, 480), 256),
        ("deepseek-flash", (1.5, 480), 256),
        ("deepseek-flash", (10**400, 1), 256),
        ("claude-sonnet-4-5", (1000, 1000), 1334),
        (None, None, 1600),
    ],
)
def test_each_model_gets_its_formula(model, size, expected):
    assert image_tokens(model, size) == expected


@pytest.mark.parametrize("kind", HEADERS)
def test_the_size_is_read_from_the_header(kind):
    data = HEADERS[kind] + bytes(1_000_000)
    assert image_size(base64.encodebytes(data).decode()) == (640, 480)
    assert image_size("data:image/x;base64," + base64.b64encode(data).decode()) == (640, 480)


@pytest.mark.parametrize("text", ["", "https://example.com/a.png", "图\ud800片片", "iVBORw0KGgo="])
def test_what_is_no_image_has_no_size(text):
    assert image_size(text) is None


@QUICK
@given(st.sampled_from(sorted(HEADERS)), st.integers(0, 30), st.binary())
def test_a_damaged_header_still_gives_an_estimate(kind, length, rest):
    size = image_size(base64.b64encode(HEADERS[kind][:length] + rest).decode())
    assert image_tokens("deepseek-flash", size) > 0
