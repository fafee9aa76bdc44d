"""Tell reading from running. What an agent reads it may quote or edit, so it stays exact."""

from __future__ import annotations

import re
import zlib

from token_optimizer.reducers import commands, markup, signs
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.output import Output

_FILE_TOOLS = {"read", "view", "cat", "open", "edit", "editor", "write", "patch", "replace"}
_PROSE_TOOLS = {"task", "agent", "subagent", "delegate", "fetch", "web", "docs", "browse"}
_PROCESS_TOOLS = {"stdin", "output", "terminal", "shell", "bash", "process", "logs", "console"}
_PATH_KEYS = ("file_path", "filePath", "path", "file", "filename", "target_file", "absolute_path")
_PRINTERS = {"cat", "bat", "nl", "sed", "awk", "head", "tail", "less", "more", "tac", "type"}
_PRINTERS |= {"get-content", "gc"}
_FILTERS = _PRINTERS | {"grep", "rg", "cut", "tr", "expand", "fold", "col", "select-object"}
_DOCUMENTS = re.compile(
    r"git (?:-\S+ (?:\S+ )?)*(?:show|blame|cat-file)\b|gh (?:pr|issue) view(?!.*--json)"
    r"|(?:man|diff|pydoc\d?|go doc) |.* (?:--help|pydoc)\b"
)
_LOG_FILE = re.compile(r"(?i)\.(?:log|out|output|jsonl|ndjson)(?:\.\d+)?$|/var/log/")
_DATA_FILE = re.compile(r"(?i)\.(?:csv|tsv|lock|tap|trx|sarif|har)$|[-.]lock\.\w+$")
_EITHER_FILE = re.compile(r"(?i)\.(?:txt|json|xml)$|(?:^|/)[^./]*$")
_REPORT_NAME = re.compile(
    r"(?i)(?<![a-z])(?:report|result|junit|coverage|dump|out(?:put)?|log)s?(?![a-z])|TEST-"
)
_STAMPED = re.compile(r"(?m)^.{0,40}\d\d:\d\d:\d\d")
_CODE = re.compile(
    r"(?: *\d+[\t→:|-])?\s*+(?:(?:def|class|import|from|return|func|fn|function|const|let|var|if"
    r"|elif|else|try|raise|for|package|use|pub|export|#include)\b(?! \w+: )"
    r'|self\.|[^"].*[;{]\r?$)'
)
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_SAMPLE = 6000


def is_read(output: Output) -> bool:
    """Whether this is source, a diff of source, a document or prose that the agent asked for."""
    words, sample = commands.tool_words(output), output.text[:_SAMPLE]
    if not words & _PROCESS_TOOLS:
        if words & _FILE_TOOLS:
            path = next((output.arguments[k] for k in _PATH_KEYS if k in output.arguments), "")
            return not _LOG_FILE.search(str(path))
        if words & _PROSE_TOOLS:
            is_data = "fetch" in words and sample.lstrip().startswith(("{", "[{", "[\n", "<?xml"))
            return not (is_data or markup.is_page(output.text))
    if any(_prints_source(stages, sample) for stages in commands.pipelines(output.command)):
        return True
    if _HUNK.search(sample) and ("diff --git " in sample or "diff" in output.command):
        return True
    return not (markup.is_page(output.text) or commands.searches(output)) and _is_code(output.text)


def repeats_itself(text: str) -> bool:
    """Whether a long text is filler or generated data. Prose shrinks to a third at best."""
    middle = len(text) // 2
    sample = text[middle : middle + 10 * _SAMPLE].encode(errors="replace")
    return len(zlib.compress(sample, 1)) < len(sample) / 15 and not _is_code(text)


def _is_code(text: str) -> bool:
    """Whether a program printed source. A report quotes some, with locations or a tally."""
    middle = max(len(text) // 2, _SAMPLE // 2)
    sample = text[: _SAMPLE // 2] + text[middle : middle + _SAMPLE // 2]
    lines = [line[:200] for line in sample.split("\n") if line.strip()]
    coded = list(filter(_CODE.match, lines))
    # A log's few rows that end in a brace recur; the rows of source differ.
    if len(coded) <= len(lines) / 5 or len(set(coded)) <= max(5, len(coded) / 4):
        return False
    if signs.TALLY.search(text[-500:]):
        return False
    return sum(map(bool, map(signs.LOCATION.search, lines))) < len(coded) / 5


def _prints_source(stages: list[list[str]], sample: str) -> bool:
    program, *words = stages[0]
    if program in {"find", "fd", "ls"} and stages[-1][0] in {"cat", "nl"}:
        return True
    if not all(stage[0] in _FILTERS for stage in stages[1:]):
        return False
    if program not in _PRINTERS:
        return _DOCUMENTS.match(" ".join(stages[0])) is not None
    operands = [w for w in words if not re.fullmatch(r"[-+].*|\d+|\d?>.*|/dev/null", w, re.DOTALL)]
    if program in {"sed", "awk"}:
        operands = [] if any(word.startswith("-i") for word in words) else operands[1:]
    return any(not _is_dump(path, sample) for path in operands)


def _is_dump(path: str, sample: str) -> bool:
    """Whether a program wrote the file. Where the extension leaves it open, look inside."""
    if _LOG_FILE.search(path) or _DATA_FILE.search(path):
        return True
    if not _EITHER_FILE.search(path):
        return False
    lines = sample.split("\n")
    marked_up = sample.lstrip("\ufeff \r\n").startswith(("{", "[", "<"))
    kinds = set(signs.without_numbers(sample).split("\n"))
    return (
        _REPORT_NAME.search("/".join(path.split("/")[-2:])) is not None
        or "<testsuite" in sample
        or len(_STAMPED.findall(sample)) > len(lines) / 2
        or (marked_up and len(sample) > 200 * len(lines))
        or (len(sample) == _SAMPLE and len(kinds) < len(lines) / 3)
    )


def reduce_read(output: Output, budget: int | None) -> str | None:
    """Takes what was read. Only a budget cuts it."""
    return excerpt(output.text, budget) if is_read(output) else None


def reduce_matches(output: Output, budget: int | None) -> str | None:
    """Takes search results that cannot be grouped. They are lines of source, so they are read."""
    return excerpt(output.text, budget) if commands.searches(output) else None


def excerpt(text: str, budget: int | None) -> str:
    """The text if it fits, or else its exact start and its last lines."""
    if budget is None or len(text) <= budget:
        return text
    room = max(0, budget - len(f"\n[chars {len(text)}-{len(text)} omitted]\n"))
    head, tail = room - room // 10, len(text) - room // 10
    head = text.rfind("\n", head // 2, head) + 1 or head
    tail = text.find("\n", tail - 1, -1) + 1 or tail
    return f"{text[:head]}{Places(text).gap(head, tail)}\n{text[tail:]}"
