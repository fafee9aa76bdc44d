"""Results that tell the agent what to do, and so must stay in its sight."""

from __future__ import annotations

import re

_INSTRUCTION = re.compile(
    r"(?i)\W{0,5}(?:(?:error|tool_use_error)\W{1,3})?(?:(?:the )?user (?:has )?"
    r"(?:answered|approved|rejected|denied|declined|refused|responded|said|doesn't want)"
    r"|request interrupted by user|skill[ _>]|launching skill|base directory for this skill"
    r"|(?:updated )?(?:todos?|to-do list|plan)(?::(?! \d+ to )|\":\s*\[| have been| updated))"
)
_LONGEST = 200_000
"""Anything longer is data that happens to open alike, and would flood the window."""
_REMINDER = re.compile(r"</system[-_]reminder>\s*\Z")


def is_instruction(text: str) -> bool:
    """Whether the whole result is a user's answer or refusal, a plan, a to-do list or a skill."""
    return len(text) <= _LONGEST and bool(_INSTRUCTION.match(text))


def carries_instruction(text: str) -> bool:
    """Whether the result is an instruction, or ends in one that the host appended."""
    return is_instruction(text) or bool(_REMINDER.search(text[-100:]))
