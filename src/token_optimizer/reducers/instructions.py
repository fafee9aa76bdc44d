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
"""A longer text only happens to start like an instruction, and would flood the window."""
_REMINDER_TAG = re.compile(r"<(/?)system[-_]reminder>")


def is_instruction(text: str) -> bool:
    """Whether the whole result is a user's answer or refusal, a plan, a to-do list or a skill."""
    return len(text) <= _LONGEST and bool(_INSTRUCTION.match(text))


def carries_instruction(text: str) -> bool:
    """Whether the result is an instruction, or holds a reminder."""
    return is_instruction(text) or bool(reminders(text))


def reminders(text: str) -> list[tuple[int, int]]:
    """Where the host has put notes of its own in a result. Each starts a line or ends the text."""
    found: list[tuple[int, int]] = []
    start, room = -1, _LONGEST
    for tag in _REMINDER_TAG.finditer(text) if "reminder>" in text else ():
        if not tag[1]:
            start = tag.start()
        elif start >= 0:
            follows = bool(found) and found[-1][1] == start
            opens_line = follows or not start or text[start - 1] == "\n"
            ends_text = len(text) - tag.end() < 10 and not text[tag.end() :].strip()
            if (opens_line or ends_text) and (room := room - tag.end() + start) >= 0:
                found.append((start, tag.end()))
            start = -1
    return found


def without_closing_reminders(text: str) -> str:
    """The start of the result, up to the reminders that end it."""
    end = len(text)
    for start, stop in reversed(reminders(text)):
        if text[stop:end].strip():
            break
        end = start
    return text[:end]


def with_reminders(shown: str, original: str) -> str:
    """`shown`, followed by each reminder of `original` that it lacks."""
    wanted = dict.fromkeys(original[start:end] for start, end in reminders(original))
    return "\n".join([shown, *(each for each in wanted if each not in shown)])
