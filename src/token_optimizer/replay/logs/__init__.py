"""Agents' recorded logs, read into Chat Completions messages for replay.

The format is told from the content. A reader is a module with `recognises(record)` and
`read(records)`, which yields drafts and may assume its format: whatever it trips over is reported
here, with the line.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from token_optimizer.replay.logs import claude_code, codex, dsh, gemini, message_lists, opencode, pi
from token_optimizer.replay.logs.recording import Draft, NotALog, Recording, Reply, UnreadableLog
from token_optimizer.replay.logs.records import Records

__all__ = [
    "NotALog",
    "Recording",
    "Reply",
    "UnreadableLog",
    "find_logs",
    "installed_logs",
    "read_log",
]

#: Counted over all of a file's recordings, since each compaction repeats what it keeps.
MAX_MESSAGES = 1_000_000

_READERS = (codex, dsh, pi, opencode, gemini, message_lists, claude_code)
_RECORDS_TO_RECOGNISE = 50
_DATABASE = "opencode*.db"
_SUFFIXES = tuple(
    kind + packing
    for kind in (".json", ".jsonl", ".ndjson")
    for packing in ("", ".gz", ".zst", ".zstd", ".zstd.gz")
)


def find_logs(path: Path) -> list[Path]:
    """`path` itself, or the files at any depth of that folder whose names suit a log, in order."""
    if not path.is_dir():
        return [path]
    named = (p for p in path.rglob("*") if p.name.lower().endswith(_SUFFIXES) or p.match(_DATABASE))
    return sorted(filter(Path.is_file, named))


def installed_logs() -> dict[str, list[Path]]:
    """By agent, the logs in the place where it keeps them for this user."""

    def folder(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable) or default).expanduser()

    found = {
        "Claude Code": folder("CLAUDE_CONFIG_DIR", "~/.claude").glob("projects/**/*.jsonl"),
        "Codex": folder("CODEX_HOME", "~/.codex").glob("*sessions/**/rollout-*.jsonl*"),
        "OpenCode": folder("XDG_DATA_HOME", "~/.local/share").glob(f"opencode/{_DATABASE}"),
        "pi": folder("PI_CODING_AGENT_DIR", "~/.pi/agent").glob("sessions/**/*.jsonl"),
        "Gemini CLI": folder("GEMINI_CLI_HOME", "~").glob(".gemini/tmp/*/chats/**/*.json*"),
    }
    return {agent: sorted(filter(Path.is_file, paths)) for agent, paths in found.items()}


def read_log(path: Path) -> list[Recording]:
    """The recordings in a file: none if the model has not yet replied. Raises `UnreadableLog`.

    There are several where the file holds several lists, a sub-agent's turns or a compaction.
    """
    try:
        records = opencode.Database(path) if path.suffix.lower() == ".db" else Records(path)
        recordings = _recordings(records, str(path))
    except UnreadableLog as error:
        raise type(error)(f"{path}: {error}") from None
    if records.unfinished and recordings:
        last = recordings[-1]
        recordings[-1] = replace(last, notes=(*last.notes, "left out an unfinished last line"))
    if len(recordings) > 1:
        return [replace(r, name=f"{r.name}#{number}") for number, r in enumerate(recordings, 1)]
    return recordings


def _recordings(records: Records | opencode.Database, name: str) -> list[Recording]:
    recordings, messages = [], 0
    try:
        for draft in _drafts(records):
            messages += len(draft.entries)
            if messages > MAX_MESSAGES:
                raise UnreadableLog(f"more than the limit of {MAX_MESSAGES:,} messages")
            recordings.append(draft.finish(name))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        place = ", ".join([f"line {records.line}", *getattr(error, "__notes__", [])])
        raise UnreadableLog(f"{place}: {_cause(error)}") from error
    played = [recording for recording in recordings if recording.replies]
    rest = [reply for each in recordings if not each.replies for reply in each.other_replies]
    return [
        *played[:-1],
        *(replace(r, other_replies=(*r.other_replies, *rest)) for r in played[-1:]),
    ]


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    return str(error) if isinstance(error, ValueError) else f"a value has the wrong type ({error})"


def _drafts(records: Records | opencode.Database) -> Iterator[Draft]:
    for value in islice(_flattened(records), _RECORDS_TO_RECOGNISE):
        for reader in _READERS:
            if reader.recognises(value):
                drafts: Iterator[Draft] = reader.read(_flattened(records))
                return drafts
    raise NotALog(
        "not a log: found no list of messages, and no record of Claude Code, Codex, "
        "OpenCode, pi, Gemini CLI, mini-swe-agent or DeepSeek Harness"
    )


def _flattened(records: Records | opencode.Database) -> Iterator[Any]:
    """The records, whether they stand on lines of their own or were gathered into an array."""
    for value in records:
        match value:
            case [{"role": _}, *_]:
                yield value
            case list():
                yield from value
            case _:
                yield value
