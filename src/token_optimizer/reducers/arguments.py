"""What the arguments of a call say, in any harness's spelling."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from token_optimizer.reducers.calls import command_of

_MAX_DEPTH = 4
_SUBJECT_CHARS = 70
_SEARCHED_CHARS = 2000
_PATCH_SECTIONS = ("*** Update File:", "*** Add File:", "*** Delete File:")
_PATCHED_FILE = re.compile(r"(?m)^(?:\*\*\* (?:Update|Add|Delete) File:|\+\+\+) (.{1,300})$")
_NAMING_KEY = re.compile(r"(?i)command|cmd|path|file_?(?:name)?$|pattern")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w-][\w.-]{0,80}\.[A-Za-z]\w{0,5}(?![\w/(.-])")


class Field(NamedTuple):
    name: str
    text: str

    @property
    def is_replaced_text(self) -> bool:
        return self.name.lower().startswith("old")

    @property
    def is_patch(self) -> bool:
        return "*** Begin Patch" in self.text or "\n@@ " in self.text

    def written(self) -> list[str]:
        """The lines as a file would now have them. A patch's removed lines stay as they are."""
        lines = self.text.split("\n")
        return (
            [line[1:] if line[:1] in "+ " else line for line in lines] if self.is_patch else lines
        )


def fields(value: Any, name: str = "", depth: int = 0) -> list[Field]:
    """Every text in a mapping or a list of arguments, under the name of its key."""
    found = []
    for key, item in ((name, each) for each in value) if isinstance(value, list) else value.items():
        if isinstance(item, str):
            found.append(Field(str(key), item))
        elif isinstance(item, (dict, list)) and depth < _MAX_DEPTH:
            found += fields(item, str(key), depth + 1)
    return found


def subject(arguments: Mapping[str, Any]) -> str:
    """A few words that tell one call from another: its command, its file or its pattern."""
    given = fields(arguments)
    for word in ("command", "cmd", "path", "file", "pattern", "url", ""):
        for name, text in given:
            # A command of one word, such as "view", says less than the path beside it.
            if word in name.lower() and text and (word != "command" or " " in text):
                heads = (line for line in text.split("\n") if line.startswith(_PATCH_SECTIONS))
                line = next(heads, text.strip().partition("\n")[0])
                if line.startswith(_PATCH_SECTIONS) or word in ("path", "file"):
                    line = "/".join(re.split(r"[/\\]|File: ", line)[-2:])
                return line if len(line) <= _SUBJECT_CHARS else f"{line[:_SUBJECT_CHARS]}…"
    return ""


def command_or_file(arguments: Mapping[str, Any]) -> str:
    """Like `subject`, but never from another kind of argument, which may hold typed input."""
    named = {key: value for key, value in arguments.items() if _NAMING_KEY.search(str(key))}
    return subject(named or {"cmd": command_of(arguments)})


def changes_files(arguments: Mapping[str, Any]) -> bool:
    """Whether the call looks like an edit or a write: it replaces text, or carries many lines."""
    return any(each.is_replaced_text or each.text.count("\n") > 5 for each in fields(arguments))


def patched_files(field: Field) -> list[str]:
    return _PATCHED_FILE.findall(field.text) if field.is_patch else []


def file_names(arguments: Mapping[str, Any]) -> set[str]:
    """The files that a call names, each without its folder."""
    texts = [command_of(arguments)[:_SEARCHED_CHARS]]
    for each in fields(arguments):
        is_path = "path" in each.name.lower() or "file" in each.name.lower()
        texts += [each.text] if is_path and "\n" not in each.text else patched_files(each)
    return set(_FILE_NAME.findall(" ".join(texts)))


def is_to_do_list(arguments: Mapping[str, Any]) -> bool:
    """Whether the call gives a whole list of tasks, each with its status."""
    lists = [value for value in arguments.values() if isinstance(value, list) and value]
    has_statuses = any(all(isinstance(i, dict) and "status" in i for i in each) for each in lists)
    return has_statuses and not arguments.get("merge")
