"""What stands in for old text: its id, and the little of it that an agent comes back for."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence

_IN_WORDS = f"{string.ascii_letters}{string.digits}_.-".encode()
_ONLY_WORDS = bytes(byte if byte in _IN_WORDS else ord(" ") for byte in range(256))
_NAME = re.compile(
    r"""\b(?:
        [\w-]{2,80}+\.(?:py|go|rs|rb|[cm]?[jt]sx?|md|json|toml|ya?ml|[ch](?:pp)?|cs|java|kt|php|sh
            |sql|txt)\b
      | (?=\w{6,80}+\b)(?:_*+[^\W_]++_\w++ | \w*?[a-z][A-Z]\w++)        # snake_case, camelCase
      | (?=[a-f]*+\d)(?=\d*+[a-f])(?:[0-9a-f]{40}|[0-9a-f]{7,12})\b   # a commit
    )""",
    re.ASCII | re.VERBOSE,
)
_PATH_LINE = re.compile(r"[\w.@~:-]*+(?:[/\\][\w.@-]++)++")
_CONTINUES = "[This transcript continues "
_SCANNED_CHARS = 200_000
_TELLING_CHARS = 12
"""A shorter line, such as a brace, says nothing alone, and stays or goes with the line before."""


def short(spill: str) -> str:
    """The shortest id that `retrieve_spill` takes."""
    return spill[: len("sha256:") + 12]


def continuing(spill: str) -> str:
    """The first line of a transcript that follows on from another."""
    return f"{_CONTINUES}{spill}]"


def continued(text: str) -> str | None:
    """The id of the transcript that `text` follows on from."""
    found = re.match(rf"{re.escape(_CONTINUES)}(sha256:[0-9a-f]{{64}})\]", text)
    return found[1] if found else None


def for_result(spill: str, mentions: Sequence[str]) -> str:
    return f"[Archived as {short(spill)}{mentioning(mentions)}]"


def mentioning(mentions: Sequence[str]) -> str:
    return f"; mentions {' '.join(mentions)}" if mentions else ""


def names(text: str) -> list[str]:
    """The file names, identifiers and commit hashes in `text`, the most frequent first."""
    # Splitting bytes, then searching each distinct word once, is three times as fast as one search.
    words = Counter(text[:_SCANNED_CHARS].encode("ascii", "replace").translate(_ONLY_WORDS).split())
    distinct = b" ".join([word for word, _ in words.most_common() if len(word) > 4]).decode()
    return list(dict.fromkeys(_NAME.findall(distinct)))


def paths(text: str) -> list[str]:
    """The lines that are one path each, as in a listing."""
    lines = map(str.strip, text[:_SCANNED_CHARS].split("\n"))
    return [line for line in lines if " " not in line and _PATH_LINE.fullmatch(line)]


def telling(lines: Iterable[str]) -> set[str]:
    return {bare for bare in map(str.strip, lines) if len(bare) >= _TELLING_CHARS}


def unseen(words: Iterable[str], seen: set[str], chars: int) -> list[str]:
    """As many of the `words` not yet in `seen` as fit in `chars`. They are added to it."""
    chosen = []
    for word in words:
        if word not in seen:
            if (chars := chars - len(word) - 1) < 0:
                break
            seen.add(word)
            chosen.append(word)
    return chosen


def excerpt(lines: Iterable[str | None], seen: set[str]) -> list[str]:
    """The `lines` not yet in `seen`, verbatim, with "…" for each gap. They are added to `seen`."""
    kept: list[str] = []
    for line in lines:
        bare = line.strip() if line else ""
        in_gap = kept[-1:] == ["…"]
        if line is not None and bare not in seen and (len(bare) >= _TELLING_CHARS or not in_gap):
            kept.append(line)
            seen.update(telling([bare]))
        elif not in_gap:
            kept.append("…")
    return kept
