"""A token estimate for models whose tokenizer is not at hand.

Tokenizers cut text into words, numbers and runs of punctuation before they merge bytes, so the
estimate is a weighted sum of those runs, of their lengths and of the characters of each script.
The weights are a least-squares fit to the DeepSeek V4 and o200k tokenizers. They are hundredths of
a token, so that the sum is the same integer on every machine.
"""

import string
from collections.abc import Container

_WINDOWS = 256
_WINDOW_CHARS = 1024


def _mask(members: Container[str]) -> bytes:
    return bytes(chr(byte) in members for byte in range(256))


_ASCII = {chr(byte) for byte in range(128)}
#: For each class of ASCII character: its mask, the weight of a character and the weight of a run.
_RUNS = (
    (_mask(string.ascii_letters), 10, 44),
    (_mask(string.digits), 22, 118),
    (_mask(_ASCII.difference(string.ascii_letters, string.digits, " \t\r\n")), 16, 58),
)
_SHAPE = bytes.maketrans(
    (string.ascii_lowercase + string.ascii_uppercase + string.digits + "\t\r").encode(),
    b"a" * 26 + b"A" * 26 + b"0" * 10 + b" \n",
)
#: Changes of case and mixed-in digits are what make hashes and base64 dear.
_SHAPES = {b"\n": 86, b" ": 8, b"A": 11, b"aA": 116, b"0a": 16, b"0A": 16, b" 0": 91}

#: The weight of a character by its first byte in UTF-8, up to and including the byte given.
_SCRIPTS = (
    (0xCD, 160),  # accented Latin, which also breaks its word
    (0xCF, 47),  # Greek
    (0xD4, 35),  # Cyrillic
    (0xE0, 46),  # Hebrew, Arabic, the scripts of India, Thai
    (0xE1, 30),  # Vietnamese, Georgian
    (0xE2, 88),  # symbols and box drawing
    (0xE3, 65),  # kana
    (0xEF, 80),  # Han, Hangul, full-width forms
    (0xFF, 200),  # emoji
)
_SCRIPT_WEIGHTS = bytes(next(w for last, w in _SCRIPTS if byte <= last) for byte in range(256))
_NOT_FIRST_BYTES = bytes(range(0xC0))


def estimate(text: str) -> int:
    """Estimate the tokens of `text`. A very long text is judged by evenly spaced samples."""
    sampled = _WINDOWS * _WINDOW_CHARS
    if len(text) <= sampled:
        return -(-_weight(text) // 100)
    starts = (len(text) * index // _WINDOWS for index in range(_WINDOWS))
    sample = "".join(text[start : start + _WINDOW_CHARS] for start in starts)
    return _weight(sample) * len(text) // (100 * sampled)


def _weight(text: str) -> int:
    for rule in "-=─━":  # Vocabularies hold long rules as single tokens.
        text = text.replace(rule * 8, rule)
    data = text.encode(errors="replace")
    weight = 0 if text.isascii() else sum(data.translate(_SCRIPT_WEIGHTS, _NOT_FIRST_BYTES))
    for mask, per_character, per_run in _RUNS:
        marked = data.translate(mask) + b"\0"
        weight += per_character * marked.count(1) + per_run * marked.count(b"\1\0")
    shape = data.translate(_SHAPE)
    return weight + sum(each * shape.count(pattern) for pattern, each in _SHAPES.items())
