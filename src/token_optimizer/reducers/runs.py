"""Output of tests, builds, linters and servers: fold what repeats, keep what is rare or failed."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.gaps import Rank, show
from token_optimizer.reducers.outline import Kind, Outline
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.templates import Family, families

_FEW_LINES, _FEW_WARNINGS, _FEW_FAILURES, _MANY_FAILURES = 5, 4, 12, 40
_FAILURE_ROWS = 80
_MOST_NAMES = 80
# A changed file, a commit or a directory entry: one cannot stand for another.
_LISTED = re.compile(
    r"\s*+(?:(?:modified|deleted|renamed|new file|both \w+): |[MADRU?]{1,2}\d*\s+\S+$"
    r"|\S+ +\| +\d+ [+-]|[*| ]*[0-9a-f]{7,12} |[-dl][-rwxst]{9})"
)
_COMPARISON = re.compile(r"(?i)\s*(?:[-+>E] |expected|received|actual|got\b|want)")
_PROGRESS = re.compile(r"^\W*(?:\S+ )?[A-Za-z]{3,}ing\b|\d\d:\d\d:\d\d|\d%|://|already")
_PER_CALL = re.compile(r"^\s*+#?\d+|0x\w+|=[^,)]*")
_SENTENCE = re.compile(r"\s++[^\W\d][\w ,'#.-]*$")


def reduce_run(output: Output, budget: int | None) -> str:
    """Takes any text, so it comes last."""
    sheet = output.sheet
    ranking = _Ranking(Outline(sheet.rows))
    more = "+" if sheet.whole else "at least "
    notes = {row: f" [{more}{count} similar]" for row, count in ranking.folded()}
    return show(sheet, ranking.ranks, budget, notes)


class _Ranking:
    """Starts with every row folded, and raises the rows that a reader would miss."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.ranks = [Rank.FOLDED] * len(outline.kinds)
        self._groups: list[list[int]] = []
        self._rows: dict[Kind, list[int]] = defaultdict(list)
        for row, kind in enumerate(outline.kinds):
            self._rows[kind].append(row)
        self._family: dict[int, int] = {}
        self._compared: set[int] = set()
        self._headings(self._passes())
        self._texts()
        self._diagnostics()
        self._frames()
        self._ends()
        self._parents()

    def folded(self) -> Iterator[tuple[int, int]]:
        """The first row of each group, and how many of the group are not shown."""
        for rows in self._groups:
            if (count := sum(not self.ranks[row] for row in rows)) > 2:
                yield rows[0], count

    def _keep(self, rows: Iterable[int], rank: Rank) -> None:
        for row in rows:
            self.ranks[row] = max(self.ranks[row], rank)

    def _passes(self) -> set[int]:
        """Count passing tests, and return their rows."""
        outline = self.outline
        by_sign = defaultdict(list)
        for row in self._rows[Kind.PASSED]:
            sign = signs.PASSED.search(outline.texts[row])
            by_sign[sign and signs.without_numbers(sign[0]).strip()].append(row)
        quiet = set(self._rows[Kind.PASSED])
        if not quiet and any(map(signs.TALLY.search, outline.texts[-30:])):
            # Some runners print a passing test as its bare, indented title.
            titles = self._titles()
            if len(titles) >= 30:
                by_sign[None], quiet = titles, set(titles)
        for rows in by_sign.values():
            self._keep(rows if len(rows) <= 2 else rows[:1], Rank.CONTEXT)
            self._groups.append(rows)
        return quiet

    def _headings(self, passes: set[int]) -> None:
        """Set aside what only introduces passes or diagnostics. It comes back with them."""
        outline = self.outline
        quiet = {*(passes if len(passes) > _FEW_LINES else ()), *self._rows[Kind.DIAGNOSTIC]}
        for row in reversed(self._rows[Kind.TEXT]):
            if row + 1 in quiet and outline.alarms[row] is Rank.PLAIN:
                place, colon, _ = outline.bare[row].partition(": ")
                same_file = colon and outline.bare[row + 1].startswith(f"{place}:")
                if outline.parents[row + 1] == row or same_file:
                    quiet.add(row)
        self._rows[Kind.TEXT] = [row for row in self._rows[Kind.TEXT] if row not in quiet]

    def _titles(self) -> list[int]:
        """Indented sentences before the first unindented failure."""
        outline, found = self.outline, []
        for row in self._rows[Kind.TEXT]:
            if outline.alarms[row] is Rank.FAILURE and not outline.indents[row]:
                break
            if outline.alarms[row] is Rank.PLAIN and _SENTENCE.match(outline.texts[row]):
                found.append(row)
        return found

    def _texts(self) -> None:
        outline = self.outline
        found = families(
            (row, (outline.alarms[row], bool(outline.indents[row])), outline.texts[row])
            for row in self._rows[Kind.TEXT]
        )
        self._family = {row: i for i, family in enumerate(found) for row in family.tokens}
        self._compared = {row for row in self._family if _COMPARISON.match(outline.texts[row])}
        reports = self._rows[Kind.PASSED] or Rank.FAILURE in outline.alarms[-8:]
        for family in found:
            rows = family.rows
            alarm = outline.alarms[rows[0]]
            self._groups.append(rows)
            if alarm is Rank.FAILURE:
                for row in self._failures(family):
                    self._keep_failure(row)
            elif len(rows) <= _FEW_LINES:
                for row in rows:
                    self._keep_rare(row, alarm)
            elif self._is_list(family):
                self._keep_list(rows)
            elif not reports and self._is_answer(family):
                self._keep(rows, Rank.PLAIN)
            else:
                self._keep_examples(family, alarm)

    def _is_list(self, family: Family) -> bool:
        """Whether the rows are bare names, rather than messages or records."""
        if _LISTED.match(self.outline.texts[family.rows[0]]):
            return True
        if any(family.template) or any(len(set(column)) == 1 for column in family.columns):
            return False
        return len(family.template) <= 2 or all(
            re.search(r"[^\W\d]{2}", token) for token in family.tokens[family.rows[0]]
        )

    def _is_answer(self, family: Family) -> bool:
        """Whether the rows say something about each of a few things, rather than show progress."""
        rows = family.rows
        return (
            rows[-1] - rows[0] < min(3 * len(rows), _MOST_NAMES)
            and not _PROGRESS.search(self.outline.texts[rows[0]])
            and any(map(outliers.names_things, family.columns))
        )

    def _keep_examples(self, family: Family, rank: Rank) -> None:
        rows = family.rows
        self._keep(rows[:1], rank)
        if len(rows) > len(self.ranks) // 4:
            self._keep([rows[i] for i in (-1, *outliers.kinds(family.columns))], Rank.CONTEXT)
        for i in outliers.standouts(family.columns):
            self._keep_rare(rows[i], Rank.WARNING)

    def _keep_list(self, rows: list[int]) -> None:
        """Names are the content of a list, so only those that differ in numbers alone fold."""
        texts = self.outline.texts
        forms = {signs.without_numbers(texts[row]): row for row in reversed(rows)}
        repetitive = len(rows) > 30 and len(forms) < len(rows) / 3
        self._keep([*forms.values(), rows[-1]] if repetitive else rows, Rank.PLAIN)

    def _failures(self, family: Family) -> list[int]:
        """All of a few failures. Of many: each wording, the odd ones, the first and the last."""
        rows = family.rows
        if len(rows) <= _FEW_FAILURES:
            return rows
        said = {signs.without_numbers(" ".join(family.tokens[row])): row for row in reversed(rows)}
        odd = [rows[i] for i in outliers.standouts(family.columns)]
        firsts = sorted(said.values())
        return sorted({*firsts[:_MANY_FAILURES], *firsts[-3:], *odd, *rows[:2], rows[-1]})

    def _keep_failure(self, row: int) -> None:
        self._keep([row], Rank.FAILURE)
        self._keep_text(self.outline.record(row), Rank.DETAIL)
        below = range(row + 1, min(self.outline.ends[row], row + _FAILURE_ROWS))
        self._keep_text(below, Rank.DETAIL)
        after = range(row + 1, min(row + _FAILURE_ROWS, len(self.ranks)))
        self._keep_text(filter(self._compared.__contains__, after), Rank.DETAIL)
        self._keep_text([row - 1], Rank.CONTEXT)

    def _keep_rare(self, row: int, rank: Rank) -> None:
        """The row, and its record's other fields: rows whose template is not repeated there."""
        self._keep([row], rank)
        record = [other for other in self.outline.record(row) if other in self._family]
        templates = [self._family[other] for other in record]
        self._keep([r for r in record if templates.count(self._family[r]) <= 2], Rank.CONTEXT)

    def _keep_text(self, rows: Iterable[int], rank: Rank) -> None:
        self._keep(filter(self._family.__contains__, rows), rank)

    def _diagnostics(self) -> None:
        """Errors stay whole. A repeated warning stays once. Notes follow what they annotate."""
        outline = self.outline
        rows: list[int] = []
        notes = {}
        for row in self._rows[Kind.DIAGNOSTIC]:
            is_note = outline.message(row).startswith(("note:", "help:"))
            if self._foreign(row) and outline.alarms[row] is Rank.PLAIN:
                continue
            if is_note and rows:
                notes[row] = rows[-1]
            else:
                rows.append(row)
        errors = any(outline.alarms[row] is Rank.FAILURE for row in rows)
        for family in families((row, outline.alarms[row], outline.message(row)) for row in rows):
            self._keep_diagnostics(family, errors)
        for note, row in notes.items():
            if self.ranks[row]:
                self._keep([note, *outline.bodies[note]], min(self.ranks[row], Rank.DETAIL))

    def _keep_diagnostics(self, family: Family, errors: bool) -> None:
        outline, rows = self.outline, family.rows
        self._groups.append(rows)
        if outline.alarms[rows[0]] is Rank.FAILURE:
            for row in self._failures(family):
                self._keep(outline.heading(row), Rank.FAILURE)
                if not self._foreign(row):
                    self._keep(outline.bodies[row][:_FAILURE_ROWS], Rank.DETAIL)
                    self._keep_text(outline.record(row), Rank.CONTEXT)
            return
        odd = outliers.standouts(family.columns) | outliers.kinds(family.columns)
        # With no stated severity, or no error beside it, a warning may be the failure itself.
        unstated = outline.alarms[rows[0]] is Rank.PLAIN
        few = len(rows) <= (_FEW_WARNINGS if errors and not unstated else _FEW_FAILURES)
        for row in rows if few else [rows[i] for i in {0, *odd}]:
            self._keep(outline.heading(row), Rank.WARNING)
            if unstated and (row == rows[0] or len(rows) <= _FEW_WARNINGS):
                self._keep(outline.bodies[row][:_FAILURE_ROWS], Rank.PLAIN)

    def _foreign(self, row: int) -> bool:
        """Whether a diagnostic is located in a library."""
        place = signs.LOCATION.match(self.outline.bare[row].lstrip())
        return bool(place and signs.LIBRARY.search(place[0]))

    def _frames(self) -> None:
        """Keep the project's own frames, once in a trace and three times in an output."""
        outline = self.outline
        shown: Counter[str] = Counter()
        for trace in self._traces():
            own: dict[str, int] = {}
            for row in trace:
                text = "".join(outline.bare[row : outline.bodies[row].stop][:2])
                own.setdefault(_PER_CALL.sub("", text), row)
            mine = [text for text in own if not signs.LIBRARY.search(text)]
            # Where it happened is worth a row even in a library. Python prints that frame last.
            innermost = [*own][-1:] if 'File "' in "".join([*own][:1]) else [*own][:1]
            for text in dict.fromkeys([*mine[:_MANY_FAILURES], *mine[-3:], *innermost]):
                shown[text] += 1
                if shown[text] <= (3 if text in mine else 1):
                    self._keep([own[text], *outline.bodies[own[text]]], Rank.DETAIL)

    def _traces(self) -> Iterator[list[int]]:
        trace: list[int] = []
        for row in self._rows[Kind.FRAME]:
            if trace and self.outline.bodies[trace[-1]].stop != row:
                yield trace
                trace = []
            trace.append(row)
        yield trace

    def _ends(self) -> None:
        """A program opens with what it is doing, and closes with its summary and exit status."""
        kinds, texts = self.outline.kinds, self.outline.texts
        said = [row for row, kind in enumerate(kinds) if kind is not Kind.FILLER]
        self._keep(said[:1], Rank.PLAIN)
        self._keep([row for row in said[-3:] if self.ranks[row]] + said[-1:], Rank.SUMMARY)
        self._keep(
            [
                row
                for row in said[-8:]
                if signs.TALLY.search(texts[row]) and kinds[row] is not Kind.PASSED
            ],
            Rank.SUMMARY,
        )

    def _parents(self) -> None:
        """A row under a heading, such as a file's name, means little without it."""
        for row in reversed(range(len(self.ranks))):
            parent = self.outline.parents[row]
            if self.ranks[row] and parent >= 0 and self.outline.kinds[parent] is Kind.TEXT:
                self._keep([parent], min(self.ranks[row], Rank.FAILURE))
