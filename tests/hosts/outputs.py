"""What the agents' one tool prints."""

from support import prose

NEEDLE = "tests/test_lamp.py::test_case_217 PASSED"


def failing_run(name="lamp"):
    lines = [f"tests/test_{name}.py::test_case_{number} PASSED" for number in range(400)]
    failure = f"FAILED tests/test_{name}.py::test_switch - AssertionError: 1 != 2"
    return "\n".join([*lines, failure, "=== 1 failed, 400 passed in 3.21s ==="])


def bash(command: str) -> str:
    """Run a shell command."""
    program, _, name = command.partition(" ")
    return prose(name, 3000) if program == "cat" else failing_run(name or "lamp")
