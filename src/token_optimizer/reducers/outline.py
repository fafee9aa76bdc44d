"""What each row of a run's output is, and which rows belong together."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cache, cached_property

from token_optimizer.reducers import signs
from token_optimizer.reducers.gaps import Rank

# What a runner, a container or a clock puts before each line of another program.
_PREFIX = re.compile(
    r"==\d+==(?: |$)|\[[A-Za-z][\w:. -]{0,30}\] |\[[A-Z]+\]$|[A-Z]{4,20}> "
    r"|[a-z][\w.-]{0,40} +\| |[\d-]{10}T[\d:.]+Z |#\d+ \d+\.\d+ "
)
_DIAGNOSTIC = re.compile(
    rf"""\s*+(?:(?:[ew]:\ )?{signs.LOCATION.pattern}(?::$|:?\s+(?=\S))
      | \d+:\d+\s+(?=\S)
      | (?:\S+\ ){{0,2}}lines?\ \d+,?\ (?:col|column|characters)\ [\d-]+\W*
      | (?=(?:warning|error)(?:\[\w+\])?:\ ))""",
    re.VERBOSE,
)
_SEVERITY = re.compile(r"\s*+(?:[×✖!⚠] |(?:Fatal )?(?:Error|Warning)\b|[A-Z]+\d+:? )")
_POINTER = re.compile(r"\s*+(?:-->|┌─|╭─\[|,-\[) ?\S+:\d|\s++\S+:\d+:\d+:$")
_QUOTED_SOURCE = re.compile(r"\s*+\d+ *[|│+-]|\s*+[|│=] |(?:help|note|hint)\b|\.\.\.$")
_UNDERLINE = re.compile(r"[\s|]*[~^]")
_GO_FILE = re.compile(r"\s++\S+\.go:\d")
_XML = re.compile(r"<\?xml|<[\w:]+ \w+=")
_WORDS = re.compile(r"[^\W_]")
_ZEROES = str.maketrans("123456789", "000000000")
_READ_CHARS = 400
_RECORD_ROWS = 16


class Kind(Enum):
    """What a row is. `BODY` rows belong to the diagnostic or frame above them."""

    TEXT = auto()
    FILLER = auto()
    PASSED = auto()
    FRAME = auto()
    DIAGNOSTIC = auto()
    BODY = auto()


class Outline:
    """Parallel lists that describe the rows, whatever program printed them."""

    def __init__(self, rows: list[str]) -> None:
        self.texts = [row[:_READ_CHARS] for row in rows]
        # Rows that differ only in digits are described once.
        shapes = "\0".join(text.replace("\0", " ") for text in self.texts).translate(_ZEROES)
        described = list(map(cache(_describe), shapes.split("\0")[: len(rows)]))
        self.kinds = [kind for kind, _, _, _ in described]
        self.indents = [indent for _, indent, _, _ in described]
        self.bare = [text[d[2] :] for text, d in zip(self.texts, described, strict=True)]
        self.alarms = [
            _alarm(text) if d[3] else Rank.PLAIN
            for text, d in zip(self.texts, described, strict=True)
        ]
        if rows and _XML.match(rows[0]) and not any(self.indents[:10]):
            self.indents = _element_depths(rows)
        self.parents, self.ends = self._nesting()
        self._said: dict[int, int] = {}
        self.bodies = self._bodies()
        for row, below in self._said.items():
            crossed = self.bare[below].lstrip().startswith("×")
            self.alarms[row] = Rank.FAILURE if crossed else self.alarms[below]

    @cached_property
    def has_verdict(self) -> bool:
        """Whether the output says how a run went. If not, its rows may be the answer themselves."""
        ending = [text for text in self.texts[-30:] if text][-8:]
        status = signs.STATUS.match(ending[-1]) if ending else None
        return (
            Kind.PASSED in self.kinds
            or Rank.FAILURE in self.alarms[-8:]
            or bool(status and int(status[1]))
            or (any(map(signs.TALLY.search, ending)) and any(map(signs.OUTCOME.search, ending)))
        )

    def message(self, row: int) -> str:
        """What a diagnostic says, without its location."""
        match = _DIAGNOSTIC.match(self.bare[row])
        below = self.bare[self._said[row]] if row in self._said else ""
        return self.bare[row][match.end() if match else 0 :].rstrip("━ ") + below

    def heading(self, row: int) -> list[int]:
        """The rows that give a diagnostic's message and location."""
        return [row, self._place_row(row) or self._said.get(row, row)]

    def _place_row(self, head: int) -> int:
        """The indented row that locates a message from below, or 0."""
        row = head + 1 + (self.kinds[head + 1 : head + 2] == [Kind.FILLER])
        if row >= len(self.bare) or self.indents[row] <= self.indents[head]:
            return 0
        unplaced = self.bare[head].lstrip().startswith(("warning", "error"))
        located = unplaced and signs.LOCATION.match(self.bare[row].lstrip())
        return row if located or _POINTER.match(self.bare[row]) else 0

    def _message_row(self, head: int) -> int:
        """Where a diagnostic that opens with a bare location or a banner says what is wrong."""
        if self.bare[head].endswith((":", "━")):
            for row in range(head + 1, min(head + 8, len(self.kinds))):
                if self.kinds[row] not in {Kind.TEXT, Kind.FILLER}:
                    break
                if _SEVERITY.match(self.bare[row]):
                    self._said[head] = row
                    return row
        return self._place_row(head) or head

    def in_library(self, row: int) -> bool:
        """Whether a diagnostic is located in a library."""
        place = signs.LOCATION.match(self.bare[row].lstrip())
        return bool(place and signs.LIBRARY.search(place[0]))

    def record(self, row: int) -> range:
        """The short paragraph or indented block that holds a row, or only the row."""
        first = last = row
        while first and self.kinds[first - 1] is not Kind.FILLER and row - first <= _RECORD_ROWS:
            first -= 1
        while last < len(self.kinds) and self.kinds[last] is not Kind.FILLER:
            if (last := last + 1) - first > _RECORD_ROWS:
                break
        if last - first <= _RECORD_ROWS:
            return range(first, last)
        found = range(row, row + 1)
        while row >= 0 and self.ends[row] - row <= _RECORD_ROWS:
            found, row = range(row, self.ends[row]), self.parents[row]
        return found

    def _nesting(self) -> tuple[list[int], list[int]]:
        """By indentation: each row's parent (or -1), and the row after its last descendant."""
        parents, ends = [-1] * len(self.kinds), list(range(1, len(self.kinds) + 1))
        above: list[int] = []
        for row, indent in enumerate(self.indents):
            if self.kinds[row] is Kind.FILLER:
                continue
            while above and self.indents[above[-1]] >= indent:
                ends[above.pop()] = row
            parents[row] = above[-1] if above else -1
            above.append(row)
        for row in above:
            ends[row] = len(ends)
        return parents, ends

    def _bodies(self) -> dict[int, range]:
        """The rows under each diagnostic and frame, which become `BODY`."""
        kinds, bodies = self.kinds, {}
        for row in range(1, len(kinds)):
            above = row - 1 - (row > 1 and kinds[row - 1] is Kind.FILLER)
            if self.indents[row] and kinds[above] is Kind.TEXT:
                if _POINTER.match(self.bare[row]):
                    kinds[above] = Kind.DIAGNOSTIC
                elif kinds[row] is Kind.FRAME and _GO_FILE.match(self.bare[row]):
                    # Go names the function on one line and its file on the next.
                    kinds[above], kinds[row] = Kind.FRAME, Kind.TEXT
        for row, kind in enumerate(kinds):
            if kind is Kind.DIAGNOSTIC or kind is Kind.FRAME:
                end, last = row + 1, self._message_row(row) if kind is Kind.DIAGNOSTIC else row
                while end < len(kinds) and (end <= last or self._continues(row, end)):
                    kinds[end] = Kind.BODY if kinds[end] is not Kind.FILLER else Kind.FILLER
                    end += 1
                bodies[row] = range(row + 1, end)
        return bodies

    def _continues(self, head: int, row: int) -> bool:
        kind, deeper = self.kinds[row], self.indents[row] > self.indents[head]
        if self.kinds[head] is Kind.FRAME:
            return deeper and (kind is not Kind.FRAME or row == head + 1) and row < head + 8
        if kind is not Kind.TEXT:
            return kind is Kind.FILLER
        following = self.bare[row + 1] if row + 1 < len(self.bare) else ""
        return deeper or bool(_QUOTED_SOURCE.match(self.bare[row]) or _UNDERLINE.match(following))


def _element_depths(rows: list[str]) -> list[int]:
    """Indentation for XML that has none."""
    depth, depths = 0, []
    for row in rows:
        depths.append(max(0, depth - row.startswith("</")))
        depth += row.count("<") - 2 * row.count("</") - sum(map(row.count, ("/>", "<?", "<!")))
    return depths


def _describe(text: str) -> tuple[Kind, int, int, bool]:
    """A row's kind, indentation and length of prefix, and whether it may be an alarm."""
    prefix = match.end() if (match := _PREFIX.match(text)) else 0
    bare = text[prefix:]
    if not _WORDS.search(bare):
        kind = Kind.FILLER
    elif signs.FRAME.match(bare):
        kind = Kind.FRAME
    elif _DIAGNOSTIC.match(bare):
        kind = Kind.DIAGNOSTIC
    elif (signs.PASSED.search(bare) or signs.PASSED.match(text)) and "FAILED" not in text:
        return Kind.PASSED, len(bare) - len(bare.lstrip()), 0, False
    else:
        kind = Kind.TEXT
    return kind, len(bare) - len(bare.lstrip()), prefix, signs.alarming(text)


def _alarm(text: str) -> Rank:
    # A warning or a note may well mention an error; what it calls itself first decides.
    if ": note: " in text and not signs.alarming(text.partition(": note: ")[0].rpartition(":")[2]):
        return Rank.PLAIN
    if signs.warning(text) and not signs.failing(text[: text.lower().find("warn")]):
        return Rank.WARNING
    return Rank.FAILURE if signs.failing(text) else Rank.PLAIN
