"""What each row of a run's output is, and which rows belong together."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache, cached_property
from itertools import compress, count
from operator import itemgetter

from token_optimizer.reducers import signs

# What a runner, a container or a clock puts before each line of another program.
_PREFIX = re.compile(
    r"==\d+==(?: |$)|\[[A-Za-z][\w:. -]{0,30}\] |\[[A-Z]+\]$|[A-Z]{4,20}> "
    r"|[a-z][\w.-]{0,40} +\| |[\d-]{10}T[\d:.]+Z |#\d+ \d+\.\d+ | *\d+[\t→]"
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
_NUMBERED_SOURCE = re.compile(r"\s*+(?:\d+ *[|│+-]|[+-] )")
_LINE_AND_COLUMN = re.compile(r"\s*+(\d+:\d+)\s")
_UNDERLINE = re.compile(r"[\s|]*[~^]")
_GO_FILE = re.compile(r"\s++\S+\.go:\d")
_XML = re.compile(r"<\?xml|<[\w:]+ \w+=")
_WORDS = re.compile(r"[^\W_]")
_READ_CHARS = 400


class Kind(IntEnum):
    """What a row is. `BODY` rows belong to the diagnostic or frame above them."""

    TEXT, FILLER, PASSED, PROGRESS, LOGGED, FRAME, DIAGNOSTIC, BODY = range(8)
    __hash__ = int.__hash__


class Alarm(IntEnum):
    NONE, WARNING, FAILURE = range(3)
    __hash__ = int.__hash__


# Looking a member up on its class costs more than all else that is done to most rows.
TEXT, FILLER, PASSED, PROGRESS, LOGGED, FRAME, DIAGNOSTIC, BODY = Kind
_WORDED = (TEXT, PROGRESS, LOGGED)


class Outline:
    """Parallel lists that describe the rows, whatever program printed them."""

    def __init__(self, rows: list[str]) -> None:
        self.texts = texts = [row[:_READ_CHARS] for row in rows]
        # Rows that differ only in digits are described once.
        described = list(map(cache(_describe), signs.shapes(texts)))
        self.kinds: list[Kind] = list(map(itemgetter(0), described))
        self.indents: list[int] = list(map(itemgetter(1), described))
        self.bare = [text[each[2] :] for text, each in zip(texts, described, strict=True)]
        self.alarms = [Alarm.NONE] * len(rows)
        for row in compress(count(), map(itemgetter(3), described)):
            self.alarms[row] = _alarm(texts[row])
        if rows and _XML.match(rows[0]) and not any(self.indents[:10]):
            self.indents = _element_depths(rows)
        self.parents, self.ends = self._nesting()
        self._said: dict[int, int] = {}
        self.bodies = self._bodies()
        for row, below in self._said.items():
            crossed = self.bare[below].lstrip().startswith("×")
            self.alarms[row] = Alarm.FAILURE if crossed else self.alarms[below]
        self.rows: list[list[int]] = [[] for _ in Kind]
        """The indexes of the rows of each `Kind`."""
        for row, kind in enumerate(self.kinds):
            self.rows[kind].append(row)

    @cached_property
    def has_tally(self) -> bool:
        """Whether the output ends by counting its tests, errors or warnings."""
        ending = "\n".join([*self.texts[:3], *self.texts[-15:]])
        return bool(signs.OUTCOME.search(ending) and signs.TALLY.search(ending))

    def message(self, row: int) -> str:
        """What a diagnostic says, without its location."""
        match = _DIAGNOSTIC.match(self.bare[row])
        below = self.bare[self._said[row]] if row in self._said else ""
        return self.bare[row][match.end() if match else 0 :].rstrip("━ ") + below

    def place(self, row: int) -> str:
        """Where a diagnostic points. A linter may name the file once, above its diagnostics."""
        for each in self.heading(row):
            if found := signs.LOCATION.search(self.bare[each]):
                return found[0]
        found, parent = _LINE_AND_COLUMN.match(self.bare[row]), self.parents[row]
        return f"{self.bare[parent].strip()}:{found[1]}" if found and parent >= 0 else ""

    def says(self, row: int) -> tuple[str, ...]:
        """A diagnostic's message and explanation, without its place and quoted source."""
        body = [each for each in self.bodies[row] if each not in self.heading(row)]
        own = (
            self.bare[each].strip(" \t|│^~-=+")
            for each in body
            if not _NUMBERED_SOURCE.match(self.bare[each])
            and not (each + 1 in body and _UNDERLINE.match(self.bare[each + 1]))
        )
        return " ".join(self.message(row).split()), *filter(None, own)

    def heading(self, row: int) -> list[int]:
        """The rows that give a diagnostic's message and location."""
        return [row, self._place_row(row) or self._said.get(row, row)]

    def _place_row(self, head: int) -> int:
        """The indented row that locates a message from below, or 0."""
        row = head + 1 + (self.kinds[head + 1 : head + 2] == [FILLER])
        if row >= len(self.bare) or self.indents[row] <= self.indents[head]:
            return 0
        unplaced = self.bare[head].lstrip().startswith(("warning", "error"))
        located = unplaced and signs.LOCATION.match(self.bare[row].lstrip())
        return row if located or _POINTER.match(self.bare[row]) else 0

    def _message_row(self, head: int) -> int:
        """Where a diagnostic that opens with a bare location or a banner says what is wrong."""
        if self.bare[head].endswith((":", "━")):
            for row in range(head + 1, min(head + 8, len(self.kinds))):
                if self.kinds[row] not in (*_WORDED, FILLER):
                    break
                if _SEVERITY.match(self.bare[row]):
                    self._said[head] = row
                    return row
        return self._place_row(head) or head

    def in_library(self, row: int) -> bool:
        """Whether a diagnostic is located in a library."""
        place = signs.LOCATION.match(self.bare[row].lstrip())
        return bool(place and signs.LIBRARY.search(place[0]))

    def _nesting(self) -> tuple[list[int], list[int]]:
        """By indentation: each row's parent (or -1), and the row after its last descendant."""
        parents, ends = [-1] * len(self.kinds), list(range(1, len(self.kinds) + 1))
        above: list[int] = []
        for row, indent in enumerate(self.indents):
            if self.kinds[row] is FILLER:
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
        for row in compress(count(1), self.indents[1:]):
            above = row - 1 - (row > 1 and kinds[row - 1] is FILLER)
            if kinds[above] in _WORDED:
                if _POINTER.match(self.bare[row]):
                    kinds[above] = DIAGNOSTIC
                elif kinds[row] is FRAME and _GO_FILE.match(self.bare[row]):
                    # Go names the function on one line and its file on the next.
                    kinds[above], kinds[row] = FRAME, TEXT
        for row, kind in enumerate(kinds):
            if kind is DIAGNOSTIC or kind is FRAME:
                end, last = row + 1, self._message_row(row) if kind is DIAGNOSTIC else row
                while end < len(kinds) and (end <= last or self._continues(row, end)):
                    kinds[end] = BODY if kinds[end] is not FILLER else FILLER
                    end += 1
                bodies[row] = range(row + 1, end)
        return bodies

    def _continues(self, head: int, row: int) -> bool:
        kind, deeper = self.kinds[row], self.indents[row] > self.indents[head]
        if self.kinds[head] is FRAME:
            return deeper and (kind is not FRAME or row == head + 1) and row < head + 8
        if kind not in _WORDED:
            return kind is FILLER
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
    indent = len(bare) - len(bare.lstrip())
    if not _WORDS.search(bare):
        return FILLER, indent, prefix, False
    if signs.FRAME.match(bare):
        kind = FRAME
    elif (":" in bare or "(" in bare or "line" in bare) and _DIAGNOSTIC.match(bare):
        kind = DIAGNOSTIC
    elif (signs.passed(bare) or (prefix and signs.passed(text))) and "FAILED" not in text:
        return PASSED, indent, 0, False
    elif signs.is_progress(bare):
        kind = PROGRESS
    else:
        kind = LOGGED if signs.is_logged(text) else TEXT
    return kind, indent, prefix, signs.alarming(text)


def _alarm(text: str) -> Alarm:
    # A warning or a note may well mention an error; what it calls itself first decides.
    if ": note: " in text and not signs.alarming(text.partition(": note: ")[0].rpartition(":")[2]):
        return Alarm.NONE
    if signs.warning(text) and not signs.failing(text[: text.lower().find("warn")]):
        return Alarm.WARNING
    return Alarm.FAILURE if signs.failing(text) else Alarm.NONE
