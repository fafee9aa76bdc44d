"""Telling what a call asked for."""

import pytest

from token_optimizer.reducers.calls import Asked, classify

COMMANDS = {
    Asked.FILE: [
        "cat a.py",
        "sed -n '1,80p' a.go",
        "nl -ba a.ts | sed -n '3,9p'",
        "cd /x && FOO=1 head -n 50 a.rs 2>/dev/null",
        "pytest; cat a.py",
        "docker exec web cat /etc/rules.yml",
        "ssh box 'cat data.csv'",
        ["bash", "-lc", "sed -n '1,9p' a.py"],
        "Get-Content C:\\src\\a.cs",
    ],
    Asked.SELECTION: [
        "pytest | tail -50",
        "./report | sort -u",
        "sed -n '500,540p' app.log",
        "grep ERROR app.log",
        "kubectl logs --since=5m web",
        "journalctl -n 100",
        "sqlite3 a.db 'SELECT at, line FROM events'",
    ],
    Asked.LOG_FILE: ["cat app.log", "cat reports/junit.xml", "cat /var/log/syslog.1"],
    Asked.RUN: [
        "pytest -n 4 2>&1 | tee out",
        "go test -run 'A|B' ./...",
        "ruff check --select ALL",
        "cat > a.py <<'EOF'\ncat b.py\nEOF\npython a.py",
        "sed -i 's/a/b/' a.py && pytest",
        "echo 'unclosed",
        "git --no-pager log " + "--author=x " * 500,
    ],
}


@pytest.mark.parametrize(
    ("expected", "command"), [(kind, each) for kind, some in COMMANDS.items() for each in some]
)
def test_commands(expected, command):
    assert classify({"command": command}, 101) is expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"file_path": "a.py"}, Asked.FILE),
        ({"command": "view", "path": "a.py"}, Asked.FILE),
        ({"filePath": "server.log", "offset": 40}, Asked.FILE),
        ({"path": "server.log"}, Asked.LOG_FILE),
        ({"pattern": "timeout", "path": "logs"}, Asked.SELECTION),
        ({"service": "web", "sinceTime": "12:00"}, Asked.SELECTION),
        ({"path": "/v1/orders"}, Asked.OTHER),
        ({"session_id": 4}, Asked.OTHER),
        ({"input": 'text(await tools.exec_command({cmd: "cd x\\ncat \\"a.py\\""}))'}, Asked.FILE),
    ],
)
def test_other_arguments(arguments, expected):
    assert classify(arguments, 101) is expected
