"""Leave out what is known to be noise: passing tests, progress and repeated log lines.

Every row starts as shown. A row goes only on a sign of its own, so what is not recognised stays.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from token_optimizer.reducers import diagnostics, outliers, sheet, signs
from token_optimizer.reducers.calls import Asked
from token_optimizer.reducers.folding import Folding
from token_optimizer.reducers.gaps import join
from token_optimizer.reducers.outline import Alarm, Kind, Outline
from token_optimizer.reducers.output import Output, Restated
from token_optimizer.reducers.templates import Family, families

_LEAST_SHARE = {Asked.RUN: 0.25, Asked.LOG_FILE: 0.4, Asked.OTHER: 0.5}
"""The least share of a text that must be noise. With less, it is a document quoting some."""
_FEW, _FEW_FAILURES, _MANY, _MOST_WORDINGS = 6, 12, 30, 30
_FEW_COUNTED = 8
_TEST_COUNT = re.compile(
    r"(?i)\b(\d{1,9}) (?:test|example|spec|pass|check|succe)"
    r"|(?:tests|run|passed|total):? +(\d{1,9})"
)
_MARK = re.compile(r"[\W\d].*|[A-Z]+:?|passed|")
_SENTENCE = re.compile(r"(?:^|\s)[^\W\d_]{2,}:? (?:\S+ )?[^\W\d_]{2,}(?:\s|$)|[^\W\d\0-\u2e7f]{4}")
_NUMBER = re.compile(r"\d{1,15}(?!\d*(?:\.\d+)? ?(?:[mµn]?s|sec)\b|\d)")
_REMARK = re.compile(r"\s\[[a-z ]++\]$")
_RECORD = re.compile(r'["=|\t]|,\S')
_AMOUNT = re.compile(r"[$€£¥]|\d[.,]\d++(?! ?(?:[mµn]?s|sec)\b|[.\d])")
_STAMP = re.compile(
    r"(?: *\d+[\t→])?\[?(?:[\d/.-]{8,10}[ T]|(?:[A-Z][a-z]{2} +){1,2}\d\d? )?"
    r"\d\d:\d\d:\d\d[\d.,:+Z\]-]*+ "
)


def reduce_noise(output: Output, budget: int | None) -> str | None:
    """Reduce the output of tests, builds, linters and servers."""
    text = output.text
    if (
        output.asked not in _LEAST_SHARE
        or "\n```" in text
        or sheet.is_large(text)
        or not output.sheet.whole
    ):
        return None
    rows, folding = output.sheet.rows, output.once(find_noise)
    shown = folding.shown(rows)
    starts, ends = output.sheet.starts, output.sheet.ends
    noise = len(text) - sum(ends[row] - starts[row] for row in shown)
    if noise >= _LEAST_SHARE[output.asked] * len(text):
        return join(output.sheet, shown)
    # Colour may be all that marks a change, as in a diff by words.
    is_plain = output.asked is not Asked.RUN or "@@ -" in text
    return None if is_plain or "\x1b" not in text else Restated(sheet.uncoloured(text))


def find_noise(output: Output) -> Folding:
    outline = output.outline
    folding = Folding(outline)
    _passes(folding, outline)
    _progress(folding, outline)
    _logs(folding, outline)
    _counted(folding, outline, is_run=output.asked in (Asked.RUN, Asked.LOG_FILE))
    diagnostics.fold_repeated(folding, outline)
    diagnostics.fold_frames(folding, outline)
    if outline.has_tally or len(folding.hidden) > len(outline.kinds) / 4:
        _duplicates(folding, outline)
    return folding


def _passes(folding: Folding, outline: Outline) -> None:
    rows = outline.rows[Kind.PASSED]
    if not (outline.has_tally or any(signs.RUNNER.search(outline.texts[row]) for row in rows[:9])):
        return
    by_sign: dict[str, list[int]] = defaultdict(list)
    for row in rows:
        remark = _REMARK.search(text := outline.texts[row])
        by_sign[signs.passed(text) + (remark[0] if remark else "")].append(row)
    groups = [each for each in by_sign.values() or [_titles(outline)] if len(each) >= _FEW]
    for group in groups:
        folding.fold(group, keep=group[:1])
    # What a runner adds under every pass, such as its duration.
    passes = {row for group in groups for row in group if row in folding.hidden}
    below = {
        row: signs.without_numbers(outline.texts[row])
        for row in folding.open(Kind.TEXT)
        if outline.parents[row] in passes
    }
    counts = Counter(below.values())
    folding.hide(row for row, shape in below.items() if 4 * counts[shape] > len(passes))


def _titles(outline: Outline) -> list[int]:
    """Find passing tests in an unknown format: similar rows, about as many as the tests run."""
    counts = [int(a or b) for a, b in _TEST_COUNT.findall("\n".join(outline.texts[-30:]))]
    alike, reporting = defaultdict(list), False
    for row in outline.rows[Kind.TEXT] if max(counts, default=0) >= _MANY else ():
        reporting |= outline.alarms[row] is Alarm.FAILURE and not outline.indents[row]
        if outline.alarms[row] is Alarm.NONE and outline.parents[row + 1 : row + 2] != [row]:
            words = signs.without_numbers(outline.texts[row]).split()
            marks = [word if _MARK.fullmatch(word) else "" for word in (words[0], words[-1])]
            if any(marks) or (outline.indents[row] and not reporting):
                alike[*marks].append(row)
    found = max(alike.values(), key=len, default=[])
    ran = re.search(r"(?i)\bpass|\bfail", "\n".join(outline.texts[-30:]))
    return found if ran and any(abs(len(found) - count) <= count / 8 for count in counts) else []


def _progress(folding: Folding, outline: Outline) -> None:
    rows = [row for row in outline.rows[Kind.PROGRESS] if not outline.alarms[row]]
    if len(rows) >= _FEW:
        folding.hide(set(rows[1:-1]) - folding.before_failures)


def _logs(folding: Folding, outline: Outline) -> None:
    """Fold log lines by template. Lines with only a timestamp must agree in all their words."""
    logged = [(row, outline.alarms[row], outline.texts[row]) for row in outline.rows[Kind.LOGGED]]
    stamped = defaultdict(list)
    for row in folding.open(Kind.TEXT):
        if ":" in (text := outline.texts[row]) and (stamp := _STAMP.match(text)):
            message = text[stamp.end() :]
            if _SENTENCE.search(message) and not _AMOUNT.search(message):
                stamped[signs.without_numbers(message)].append((row, outline.alarms[row], text))
    alike = (families(rows) for rows in stamped.values() if len(rows) >= _MANY)
    for family in (*families(logged), *(family for some in alike for family in some)):
        rows = family.rows
        failed = outline.alarms[rows[0]] is Alarm.FAILURE
        if len(rows) >= (_FEW_FAILURES if failed else _FEW):
            kept = {rows[i] for i in _examples(family, failed)}
            folding.fold(rows, keep=[*kept, *folding.before_failures])


def _examples(family: Family, failed: bool) -> Iterator[int]:
    """The first and last line, each wording, and the lines with a rare or extreme value."""
    columns = [
        column
        for column in family.columns
        if column.count(column[0]) < len(column) and not signs.CLOCK.search(column[0])
    ]
    yield from (0, len(family.rows) - 1, *outliers.standouts(columns), *outliers.kinds(columns))
    for column in columns:
        firsts = dict(zip(reversed(column), reversed(range(len(column))), strict=True))
        values = sorted(firsts, key=firsts.__getitem__, reverse=True)
        forms = signs.without_numbers("\0".join(values)).split("\0")
        if failed:  # Every file with an error is named, also one that differs only in a number.
            places = (signs.LOCATION.search(value) for value in values)
            forms = [
                p[0].partition(":")[0] if p else f for p, f in zip(places, forms, strict=False)
            ]
        wordings = dict(zip(forms, values, strict=False))
        are_ids = all(form.count("0") > 2 for form in wordings)
        if len(wordings) <= min(_MOST_WORDINGS, len(column) / 2) or (failed and not are_ids):
            yield from map(firsts.__getitem__, wordings.values())


def _counted(folding: Folding, outline: Outline, is_run: bool) -> None:
    """Fold runs of one sentence that is repeated exactly, or with one counter rising by one."""
    runs: list[list[int]] = []
    for row in folding.open(Kind.TEXT):
        if runs and runs[-1][-1] == row - 1 and _counts_on(*outline.texts[row - 1 : row + 1]):
            runs[-1].append(row)
        else:
            runs.append([row])
    for run in (run for run in runs if len(run) >= _FEW_COUNTED):
        first, last = outline.texts[run[0]], outline.texts[run[-1]]
        is_one_line = first == last and len(run) >= _MANY
        is_step = _SENTENCE.search(first) and not (_RECORD.search(first) or _AMOUNT.search(first))
        if is_one_line or (is_run and is_step):
            folding.fold(run, keep=run[-1:])


def _counts_on(before: str, after: str) -> bool:
    if before[:1] != after[:1] or signs.without_numbers(before) != signs.without_numbers(after):
        return False
    pairs = zip(_NUMBER.findall(before), _NUMBER.findall(after), strict=False)
    return [int(b) - int(a) for a, b in pairs if a != b] in ([], [1])


def _duplicates(folding: Folding, outline: Outline) -> None:
    """Hide the later copies of a line that a test or build run prints many times."""
    copies = defaultdict(list)
    for row in folding.open(Kind.TEXT):
        if outline.alarms[row] is not Alarm.FAILURE:
            copies[outline.texts[row]].append(row)
    folding.hide(row for rows in copies.values() if len(rows) >= _FEW_FAILURES for row in rows[2:])
