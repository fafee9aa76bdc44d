"""Reading the note that stands for old tool calls. It has a line for each, such as:

- bash `pytest -q`: exit code 1, result sha256:0123456789ab (1.2k tokens)
"""

from __future__ import annotations

import re
from typing import NamedTuple

_CALL = re.compile(r"(?m)^- ([^\s:]+)(.*(?:sha256:\w+|no output).*)$")
_QUOTED = re.compile(r"`(.+?)`(?= |$)")
_NAMED_ID = re.compile(r"(result|arguments|reasoning) (sha256:[0-9a-f]+)")
_ID = re.compile(r"sha256:[0-9a-f]+")


class ArchivedCall(NamedTuple):
    text: str
    tool: str
    subject: str
    originals: dict[str, str]


def calls_in(note: str) -> list[ArchivedCall]:
    calls = []
    for line in _CALL.finditer(note):
        arguments, _, facts = line[2].rpartition(": ")
        subject = " ".join(_QUOTED.findall(arguments)) or arguments.strip()
        # Notes in the first format of the log name the arguments, then the result, by id alone.
        unnamed = zip(("result", "arguments"), reversed(_ID.findall(facts)), strict=False)
        originals = dict(_NAMED_ID.findall(facts) or unnamed)
        calls.append(ArchivedCall(line[0], line[1], subject, originals))
    return calls
