"""What we write is true. Each test reads our text as a model would, and checks the original."""

import json
import re

import jmespath
from hypothesis import given, settings
from hypothesis import strategies as st
from support import exchange, user

from token_optimizer.reducers.output import Output, Restated
from token_optimizer.reducers.pipeline import reduce

many = settings(max_examples=200)
GAP = re.compile(r"\[lines? (\d+)(?:-(\d+))? omitted(?:: (.*))?\]")
NOTE = re.compile(r" \[(?:\+(\d+) similar|the same message at (.*))\]$")


def reduced(text, budget=None, command="./run"):
    reduction = reduce(Output(text, "bash", {"command": command}), budget)
    return reduction.text if reduction else text


def accounted(original, shown):
    """Checks that each line is shown in its place or lies in a gap. Returns gaps and notes."""
    lines, at, gaps, notes = original.removesuffix("\n").split("\n"), 0, [], []
    for row in shown.split("\n"):
        if at == len(lines) and not row:
            continue
        if gap := GAP.fullmatch(row):
            assert int(gap[1]) == at + 1
            gaps.append((lines[at : (at := int(gap[2] or gap[1]))], gap[3]))
            continue
        assert NOTE.sub("", row) == lines[at]
        notes += [(lines[at], *note.groups()) for note in NOTE.finditer(row)]
        at += 1
    assert at == len(lines)
    return gaps, notes


# Each template is one kind of line, which its first word but one tells from the others.
NOISE = [
    "12:00:00 INFO stored batch #",
    "12:00:00 INFO fetched page #",
    "12:00:00 ERROR lost job #",
    "t.py::test[#] PASSED",
    "Compiling part-#",
    "a.c:#:1: error: no such name",
    "b.c:#:1: error: bad type here",
]
DATA = ["", "total due # now @", "  @: #", "@,#,3/2/2024", "===== @", "fatal: @ is #"]
logs = st.lists(
    st.tuples(st.lists(st.sampled_from(NOISE + DATA), min_size=1, max_size=3), st.integers(1, 40)),
    min_size=1,
    max_size=5,
).map(
    lambda blocks: "".join(
        row.replace("#", str(100 * b + i)).replace("@", "xyz"[i % 3] * (1 + i % 4)) + "\n"
        for b, (rows, count) in enumerate(blocks)
        for i in range(count)
        for row in rows
    )
)


def kind(line):
    return re.sub(r"\d+", "0", line)


@many
@given(logs)
def test_a_log_loses_only_noise_and_counts_it_truly(text):
    gaps, notes = accounted(text, reduced(text))
    gone = [line for lines, _ in gaps for line in lines]
    assert {kind(line) for line in gone} <= {"", *(kind(row.replace("#", "1")) for row in NOISE)}
    for line, count, places in notes:
        alike = [each for each in gone if kind(each) == kind(line)]
        if count:
            assert int(count) == len(alike)
        else:
            assert places.split(", ") == [each.partition(": error")[0] for each in alike]
    named = {place for _, _, places in notes for place in (places or "").split(", ")}
    assert {line.partition(": error")[0] for line in gone if ": error" in line} <= named


@many
@given(logs, st.integers(200, 2000))
def test_under_a_budget_each_line_is_shown_or_in_a_gap(text, budget):
    accounted(text, shown := reduced(text, budget))
    assert len(shown) <= budget


def test_gaps_are_true_in_a_very_large_output():
    text = "".join(f"tick {i}\n" if i % 9001 else f"fatal {i}: no\n" for i in range(50_000))
    accounted(text, reduced(text, 20_000))


cells = st.sampled_from(["", "paid", "N/A", "3/2/2024", "a b", "9.50", "-", "失败", "a/b.py"])
tables = st.integers(2, 5).flatmap(
    lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=9, max_size=60)
)


@many
@given(tables, st.sampled_from([",", "\t", " | ", "   "]))
def test_a_table_keeps_every_cell_in_its_row_and_column(rows, gap):
    titles = ["ID", *"ABCDE"[: len(rows[0])]]
    table = [titles, *([str(n), *row] for n, row in enumerate(rows))]
    pad = 9 if " " in gap else 0
    text = "".join(gap.join(cell.ljust(pad) for cell in row) + "\n" for row in table)
    if (shown := reduced(text)) == text:
        return
    assert isinstance(shown, Restated)
    lines, same = shown.split("\n"), {}
    if claim := re.fullmatch(r"\[In each of these (\d+) rows (.*)\]", lines[0]):
        assert int(claim[1]) == len(rows)
        same, lines = dict(each.split(" is ") for each in claim[2].split(", ")), lines[1:]
    header, *body = (line.split("\t") for line in lines)
    read = [same | dict(zip(header, row, strict=True)) for row in body]
    assert read == [dict(zip(titles, row, strict=True)) for row in table[1:]]


@given(tables, st.integers(200, 900))
def test_a_table_under_a_budget_keeps_its_header_and_marks_its_gaps(rows, budget):
    header = ",".join(["id", *"abcde"[: len(rows[0])]])
    text = header + "".join(f"\n{n},{','.join(row)}" for n, row in enumerate(rows))
    accounted(text, shown := reduced(text, budget))
    assert shown.startswith(f"{header}\n")


class Reader:
    """Reads restated JSON by the rules of docs/reducers.md. A gap is filled by its path."""

    decode = json.JSONDecoder().raw_decode

    def __init__(self, text, original):
        self.text, self.at, self.original = text, 0, original

    def take(self, pattern):
        if found := re.compile(pattern).match(self.text, self.at):
            self.at = found.end()
        return found

    def gap(self):
        found = self.take(r"\[path (.*?\[\d+:\d+\]) omitted(?:; id: ([\d,]+))?\]")
        items = found and jmespath.search(found[1], self.original)
        assert not (found and found[2]) or found[2] == ",".join(str(i["id"]) for i in items)
        return items

    def value(self):
        if head := self.take(r"\[(?:(\d+) )?records"):
            records = self.table()
            assert int(head[1] or len(records)) == len(records)
            return records
        if self.take(r"\["):
            items = []
            while not self.take(r"\]"):
                items += self.gap() or [self.value()]
                self.take(",")
            return items
        if self.take(r"\{"):
            members = {}
            while not self.take(r"\}"):
                key, _ = self.value(), self.take(":")
                members[key], _ = self.value(), self.take(",")
            return members
        value, self.at = self.decode(self.text, self.at)
        return value

    def keys(self):
        keys = []
        while not keys or self.take(r"\."):
            keys.append(name[0] if (name := self.take(r"\w+")) else self.value())
        return keys

    def table(self):
        same, columns, records = [], [], []
        while self.take("; each has |, "):
            same.append((self.keys(), self.take(":") and self.value()))
        assert self.take("; columns:\n")
        while not self.take("\n"):
            columns.append(self.keys())
            self.take(",")
        while not self.take(r"\]"):
            records += self.gap() or [self.record(same, columns)]
            self.take("\n")
        return records

    def record(self, same, columns):
        pairs, record = list(same), {}
        for keys in columns:
            if self.text[self.at] in '"[{' or re.match(
                r"(true|false|null|-?\d[\d.e+-]*)[,\n]", self.text[self.at :]
            ):
                pairs.append((keys, self.value()))
            elif plain := self.take(r"[^,\n]+"):
                pairs.append((keys, plain[0]))
            self.take(",")
        for (*above, last), value in pairs:
            inner = record
            for key in above:
                inner = inner.setdefault(key, {})
            inner[last] = value
        return record


scalars = st.sampled_from(
    [
        None,
        True,
        0,
        -7,
        1.5,
        "",
        " ",
        "7",
        "null",
        "a,b",
        'q"',
        "a\nb",
        "é",
        "\ud800",
        "[x",
        "]",
        "a b",
    ]
)
names = st.sampled_from(["a", "b", "a.b", "", "é"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=5,
)
documents = st.builds(
    lambda records, times, key: {key: [{"id": n, **r} for n, r in enumerate(records * times)]},
    st.lists(st.dictionaries(names, values, max_size=3), min_size=1, max_size=3),
    st.integers(2, 60),
    names,
)


@many
@given(documents, st.sampled_from([None, 1]), st.none() | st.integers(700, 2000))
def test_json_reads_back_as_the_same_value(document, indent, budget):
    text = json.dumps(document, indent=indent)
    reduction = reduce(Output(text), budget)
    if reduction and reduction.reducer == "json":
        assert Reader(reduction.text, document).value() == document
        assert isinstance(reduction.text, Restated) == ("[path " not in reduction.text)
        reduction.text.encode()  # No lone surrogate has come out of its escape.


ROWS = {
    "./export": "{n},customer{n}@example.com,Oslo,{value},paid in full by card",
    "cat a.py": "{n:4}\t    total = add_the_next_amount(total, {value})",
    "./serve": "12:00:00 INFO the worker handled a request of size {value}",
}


@settings(max_examples=40)
@given(
    st.sampled_from(list(ROWS)),
    st.sets(st.integers(0, 149), max_size=30),
    st.integers(0, 3),
    st.integers(0, 10**9),
)
def test_lines_that_are_called_the_same_are_in_the_earlier_original(
    load, command, changed, shift, seed
):
    def output(changed, shift):
        values = (n * n + (n in changed) for n in range(150))
        return "".join(
            ROWS[command].format(n=n, value=v) + "\n" for n, v in enumerate(values, shift)
        )

    before, after = output((), 0), output(changed, shift)
    history = [user(), *exchange("a", before, command=command), *exchange("b", "ok")]
    history += exchange("c", after, command=command)
    shown = load().session(f"s{seed}").prepare(history)[-1]["content"]
    for lines, claim in accounted(after, shown.partition("\n\n[SPILL_ID")[0])[0]:
        run, earlier = "\n".join(lines), before
        if claim and "but for line numbers" in claim:
            run, earlier = (re.sub(r"(?m)^ *\d+\t", "", text) for text in (run, before))
        assert claim is None or run in earlier
    assert changed or shift or "the same" in shown or command == "./serve"
