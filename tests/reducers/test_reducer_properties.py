"""What holds for any input."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_optimizer.reducers.output import Output
from token_optimizer.reducers.pipeline import reduce

quick = settings(max_examples=250, derandomize=True, deadline=None, database=None)
ROWS = [
    *(
        "",
        "   ",
        "----",
        "\t^~~",
        "step # done",
        "  ✓ case #",
        "ERROR job # failed",
        "a.py",
        "src:",
    ),
    *(
        "a.c:#:1: error: x",
        "a.c:#:1: note: y",
        " --> a.rs:#:1",
        "  at f (a.js:#)",
        "\t/a.go:# +0x1",
    ),
    *('  File "a.py", line #', "id,name", "#,x", '#,"x', "a | #", "NAME  AGE", "x  #", "src/a#.py"),
    *(
        "src/a.py:#:x",
        "src/a.py-#-x",
        "--",
        "├── a#",
        "│   └── b",
        "#\tsrc/a",
        "  × bad",
        "订单#失败",
    ),
    *('{"a":#,"b":{"c":[1]}}', '{"a":"\\u00e9","a":null}', "[1,", "]", "<html>", "<p>#", "<pre>"),
    *("diff --git a/x.lock b/x.lock", "@@ -1 +1 @@", "+#", "commit " + "a" * 40, "x" * 2500),
    "-rw-r--r-- 1 a b # Jan  2 12:00 f#",
]
NOISE = ["\x1b[3", "\x1b[31m", "\r", "\0", "\ud800", "\ufeff", "\u2028", "\\n", "><", "²", "İ"]


def texts(rows):
    runs = st.lists(
        st.tuples(st.lists(rows, min_size=1, max_size=3), st.integers(1, 40)), max_size=5
    )
    return runs.map(
        lambda runs: "\n".join(
            row.replace("#", str(i)) for block, count in runs for i in range(count) for row in block
        )
    )


plain = st.sampled_from(ROWS)
noisy = plain | st.lists(st.sampled_from(ROWS + NOISE) | st.text(max_size=3), max_size=4).map(
    "".join
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("failed"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["name", "a", "a.b", "b", "", "(key)"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)
records = st.lists(
    st.dictionaries(st.sampled_from(["name", "a", "a.b", "(key)"]), values), max_size=4
)
documents = st.builds(
    lambda rows, mapped, indent: json.dumps(
        dict(enumerate(rows * 9)) if mapped else rows * 9, indent=indent
    ),
    records,
    st.booleans(),
    st.sampled_from([None, 1]),
)
commands = st.sampled_from(["./run", "rg x", "cat a.py", "git diff"]) | st.text("a |;'\"<>&\\\n(-")


@quick
@given(texts(noisy) | documents, commands, st.none() | st.integers(0, 3000))
def test_any_text_is_reduced_the_same_way_twice_and_within_budget(text, command, budget):
    first, second = (reduce(Output(text, "bash", {"command": command}), budget) for _ in range(2))
    assert first == second
    if budget is not None and 100 <= budget < len(text):
        assert first is not None
    if first:
        assert len(first.text) < len(text)
        assert budget is None or len(first.text) <= budget
        for unit, start, end in re.findall(r"(lines|chars) (\d+)-(\d+)", first.text):
            assert int(start) < int(end) <= (text.count("\n") + 1 if unit == "lines" else len(text))


@pytest.mark.parametrize(
    "unit", ["x", "[", '{"a":', "\x1b[", "\x1b]0;", "<div>", "<a ", "<!--", "a\r", "\n", "'\"", "9"]
)
def test_hostile_shapes_meet_a_budget(unit):
    text = ("<html>" if unit[0] == "<" else "") + unit * (500_000 // len(unit))
    assert len(reduce(Output(text), 2000).text) <= 2000
