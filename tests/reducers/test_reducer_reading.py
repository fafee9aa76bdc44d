"""Telling reading from running."""

import json
from pathlib import Path

import pytest

from token_optimizer.reducers.output import Output
from token_optimizer.reducers.pipeline import reduce
from token_optimizer.reducers.reading import is_read

TEXT = "".join(f"row {i}\n" for i in range(100))


@pytest.mark.parametrize(
    "command",
    [
        "cat a.py",
        "cat -n Makefile",
        "cat package.json",
        "cat 'my notes.txt'",
        "sed -n '1,80p' a.go",
        "nl -ba a.ts | sed -n '3,9p'",
        "awk 'NR>=4 && NR<=9 {print}' a.go",
        "cd /x && FOO=1 /bin/head -n 50 a.rs 2>/dev/null",
        "pytest; cat a.py",
        "git -C x show HEAD:a.py",
        "for f in *.md; do cat $f; done",
        "find . -name '*.c' -exec cat {} +",
        "find . -name '*.c' | xargs cat",
        ["bash", "-lc", "sed -n '1,9p' a.py"],
        ["bash", "-lc", "cat bash/setup.sh"],
        "Get-Content C:\\src\\a.cs",
        "ruff --help",
    ],
)
def test_commands_that_read(command):
    output = Output(TEXT, "shell", {"command": command})
    assert is_read(output)
    assert reduce(output) is None


@pytest.mark.parametrize(
    "command",
    [
        "pytest | tail -50",
        "make 2>&1 | sed -n '1,200p'",
        "cat app.log",
        "tail -n 500 /var/log/syslog",
        "cat data.csv",
        "cat reports/junit.xml",
        "cat a.py | python -",
        "cat > a.py <<'EOF'\ncat b.py\nEOF\npython a.py",
        "sed -i 's/a/b/' a.py && pytest",
        "echo 'cat a.py'",
        "echo 'unclosed",
    ],
)
def test_commands_that_run(command):
    assert not is_read(Output(TEXT, "shell", {"cmd": command}))


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "a.py"}, True),
        ("mcp__fs__readFile", {"path": "a.csv"}, True),
        ("str_replace_based_edit_tool", {"command": "view", "path": "a.py"}, True),
        ("Task", {"prompt": "look"}, True),
        ("web_fetch", {"url": "x"}, True),
        ("read", {"path": "server.log"}, False),
        ("TaskOutput", {}, False),
        ("write_stdin", {}, False),
    ],
)
def test_tools(tool, arguments, expected):
    assert is_read(Output(TEXT, tool, arguments)) is expected


def test_source_is_known_by_its_content():
    assert is_read(Output(Path(json.decoder.__file__).read_text(), "run", {"command": "./dump"}))


def test_a_report_that_quotes_source_is_not_read():
    assert not is_read(Output("a.c:1:1: style: unused\nint x;\n    ^\n" * 40, "run"))


def test_a_budget_leaves_an_exact_start_and_end():
    text = reduce(Output(TEXT, "read"), 200).text
    assert text == TEXT[: TEXT.index("row 24")] + "[lines 25-98 omitted]\nrow 98\nrow 99\n"
