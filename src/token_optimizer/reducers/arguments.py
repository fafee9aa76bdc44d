"""What the arguments of a call say, in any harness's spelling."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_MAX_DEPTH = 4
_SUBJECT_CHARS = 70
_REMARKS = ("description", "justification", "explanation")
_OPENING_LINES = 3
_PATCH_SECTIONS = ("*** Update File:", "*** Add File:", "*** Delete File:")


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


def changes_files(arguments: Mapping[str, Any]) -> bool:
    """Whether the call looks like an edit or a write: it replaces text, or carries many lines."""
    return any(each.is_replaced_text or each.text.count("\n") > 5 for each in fields(arguments))


def lasting_lines(arguments: Mapping[str, Any]) -> Iterator[str | None]:
    """The lines that an agent is likely to need again, with None for those that it is not.

    It edits again where it has edited, and runs again what it has run, but seldom returns to a
    file or a script that it wrote whole, and never to text that it removed.
    """
    given = fields(arguments)
    replaces = any(each.is_replaced_text for each in given)
    for field in given:
        if field.is_replaced_text or (field.name in _REMARKS and "\n" not in field.text):
            continue
        is_patch, adding = field.is_patch, False
        for number, line in enumerate(field.text.split("\n")):
            if not is_patch:
                yield line if replaces or number < _OPENING_LINES else None
            elif line.startswith(_PATCH_SECTIONS):
                adding = "Add File" in line
                yield line
            elif adding or line == "@@":
                yield None
            elif not line.startswith(("-", "*** ")):
                yield line[1:] if line[:1] in "+ " else line
