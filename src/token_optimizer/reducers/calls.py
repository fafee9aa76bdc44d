"""What a call asked for, as its arguments tell. The tool's name plays no part."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum
from typing import Any


class Asked(Enum):
    """Where a command has several parts, the first of these that fits any part counts."""

    FILE = "a file, which the agent may quote or edit"
    SELECTION = "the lines or rows that the call picked out"
    LOG_FILE = "a whole file that a program may have written"
    RUN = "whatever a command prints"
    OTHER = "whatever the tool returns"


_COMMAND_KEYS = ("command", "cmd", "script", "commandLine", "command_line", "CommandLine")
_COMMAND_IN_CODE = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*(["'`])((?:\\.|(?!\1).)*+)""", re.S)
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_QUOTED = re.compile(r"'[^']*+'|\"(?:[^\"\\]|\\.)*+\"")
_PRINTS_NOTHING = re.compile(r"(?<![\d&])>>?\s*+(?!&)\S|^\s*sed\s+-i")
_QUERY = re.compile(r"(?is)(?<!-)\bselect(?:-|\s.{0,2000}?\bfrom\b)")
_FILTERED = re.compile(r"\|(?!\s*(?:tee|cat)\b)")
_PRINTERS = {"cat", "bat", "nl", "tac", "less", "more", "type", "get-content"}
_PART_PRINTERS = {"head", "tail", "sed", "awk"}
_SELECTING = {"grep", "egrep", "rg", "ag", "jq", "since", "until", *_PART_PRINTERS}
_SELECTING_KEYS = {"query", "sql", "pattern", "filter", "limit", "offset", "range", *_SELECTING}
_FILE_KEYS = {"file", "filename", "filepath", "path"}
_EXTENSION = re.compile(r"[^*?]*\.([A-Za-z]\w{0,9})(?:\.\d+)?")
_WRITTEN_BY_PROGRAMS = {"log", "out", "output", "err", "jsonl", "ndjson", "tap", "txt", "xml"}
_LONGEST, _HEADER_LINES = 20_000, 7


def command_of(arguments: Mapping[str, Any]) -> str:
    """The shell command in any harness's spelling, or those in a program that calls the shell."""
    for key in _COMMAND_KEYS:
        if isinstance(value := arguments.get(key), str):
            return value
        if isinstance(value, list):
            return " ".join(map(str, value))
    code = str(arguments.get("input") or arguments.get("code") or "")[:_LONGEST]
    found = (each[2] for each in _COMMAND_IN_CODE.finditer(code))
    return "\n".join(re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], c) for c in found)


def classify(arguments: Mapping[str, Any], lines: int) -> Asked:
    """What the call asked for. `lines` is the length of its result."""
    command = _HEREDOC.sub(r"\2", command_of(arguments)[:_LONGEST])
    # An editor's `command` is one word, such as "view", and its other arguments say the rest.
    found = {_by_keys(arguments)} if " " not in command.strip() else set()
    for part in filter(str.strip, re.split(r"&&|\|\||[;\n]", command)):
        found.add(_by_words(part, lines))
    return next(each for each in Asked if each in found or each is Asked.OTHER)


def names_file(arguments: Mapping[str, Any], *extensions: str) -> bool:
    """Whether the command mentions a local file of this type, so its output may be that file."""
    words = re.findall(r"[^\s'\"`()|;<>]+", command_of(arguments)[:_LONGEST])
    return any(word.lower().endswith(extensions) and "://" not in word for word in words)


def _by_keys(arguments: Mapping[str, Any]) -> Asked:
    paths, selects = [], False
    for key, value in arguments.items():
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", str(key))}
        selects |= bool(value) and not words.isdisjoint(_SELECTING_KEYS)
        paths += [value] if isinstance(value, str) and words & _FILE_KEYS else []
    files = [path for path in paths if _EXTENSION.fullmatch(path)]
    if files:
        return Asked.LOG_FILE if all(map(_may_be_log, files)) and not selects else Asked.FILE
    return Asked.SELECTION if selects else Asked.OTHER


def _by_words(part: str, lines: int) -> Asked:
    """One pipeline. Quotes are looked through, since `ssh` and `bash -c` take a command in them."""
    unquoted = _QUOTED.sub("''", part)
    if _PRINTS_NOTHING.search(unquoted):
        return Asked.RUN
    printed: list[str] = []
    for stage in part.lower().split("|"):
        words = re.findall(r"[^\s'\"`()]+", stage)
        at = next((i for i, word in enumerate(words) if word in _PRINTERS | _PART_PRINTERS), None)
        printed += [] if at is None else [w for w in words[at + 1 :] if w[0] not in "-+0123456789"]
    if not all(map(_may_be_log, printed)):
        return Asked.FILE
    names = {
        re.split(r"[-=]", word.lstrip("-"))[0] for word in re.findall(r"[\w./=-]+", part.lower())
    }
    counts = (int(number) for number in re.findall(r"\s-[\w-]*?[ =]?(\d{2,6})\b", part[:2000]))
    if (
        _FILTERED.search(unquoted)
        or _QUERY.search(part)
        or not names.isdisjoint(_SELECTING)
        or any(0 <= lines - count <= _HEADER_LINES for count in counts)
    ):
        return Asked.SELECTION
    return Asked.LOG_FILE if printed else Asked.RUN


def _may_be_log(path: str) -> bool:
    found = _EXTENSION.fullmatch(path.replace("*", "x"))
    return found is None or found[1].lower() in _WRITTEN_BY_PROGRAMS
