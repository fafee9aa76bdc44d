"""The one-line placeholder that an aged call or result leaves, and the texts to archive for it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from token_optimizer.reducers import arguments, placeholders
from token_optimizer.reducers.calls import command_of
from token_optimizer.reducers.instructions import with_reminders
from token_optimizer.reducers.repeats import numbered_range
from token_optimizer.values import Call, Edit, Node, Surface
from token_optimizer.values.messages import spill_id

FORM = "aged"
HEADING = "[Your archived tool calls]"
_STEP = "\n- "
_SUBJECT_KEY = re.compile(r"(?i)command|cmd|path|file(?:_?name)?$|pattern|url|query")
_RANGE_KEY = re.compile(r"(?i)^(?:offset|limit)$|range$|line$")
_SUBJECT_CHARS, _REST_CHARS, _PATCHED_FILES = 200, 50, 8
_EXIT_CODE = re.compile(
    r"(?im)^\W*(?:(?:process )?exit(?:ed with)?[ _]code|returncode)\W{1,3}(\d+)"
)
_STATUS_CHARS = 300


@dataclass
class Draft:
    """Edits, and the texts to archive before they are made."""

    edits: list[Edit] = field(default_factory=list)
    originals: list[str] = field(default_factory=list)

    def id_of(self, text: str) -> str:
        self.originals.append(text)
        return placeholders.short(spill_id(text))


def for_exchange(nodes: Sequence[Node]) -> Draft:
    """Draft one note in place of the calls and their results.

    A note is a user message, so it quotes no tool output.
    """
    draft, lines = Draft(), []
    for result in nodes:
        if result.call:
            shown, is_whole = _call(result.call)
            facts = [*_facts(result, draft, keeps_media=False)]
            facts += [] if is_whole else [f"arguments {draft.id_of(result.call.arguments)}"]
            lines.append(f"{_STEP}{shown}: {', '.join(facts)}")
    if reasoning := "\n".join(
        node.reasoning for node in nodes if node.reasoning and not node.sealed
    ):
        lines[0] += f", reasoning {draft.id_of(reasoning)}"
    keys = tuple(node.key for node in nodes)
    draft.edits.append(Edit(keys, HEADING + "".join(lines), FORM, note=True, keeps_words=True))
    return draft


def for_results(results: Sequence[tuple[Node, bool]]) -> Draft:
    """Draft a placeholder for each result, which keeps its place and its reminders.

    Each result comes with whether its media stay.
    """
    draft = Draft()
    for result, keeps_media in results:
        text = placeholders.for_result(*_facts(result, draft, keeps_media))
        text, spill = with_reminders(text, result.text), result.original_id
        draft.edits.append(Edit((result.key,), text, FORM, spill, keeps_media=keeps_media))
    return draft


def joined(surface: Surface, edits: Sequence[Edit]) -> tuple[Edit, ...]:
    """`edits`, with neighbouring notes made one unless the agent has spoken between them."""
    runs: list[list[Edit]] = []
    end = None
    for edit in edits:
        start = surface.position(edit.keys[0]) or 0
        nodes = surface[start : start + len(edit.keys)]
        speaks = any(node.role == "assistant" and node.text.strip() for node in nodes)
        if not edit.note or start != end or speaks:
            runs.append([])
        runs[-1].append(edit)
        end = start + len(nodes) if edit.note else None
    return tuple(
        replace(
            first,
            keys=tuple(key for each in (first, *rest) for key in each.keys),
            text=first.text + "".join(each.text.removeprefix(HEADING) for each in rest),
        )
        for first, *rest in runs
    )


def steps_in(note: Node) -> int:
    return note.text.count(_STEP)


def failure(result: Node) -> str:
    """What the host's flag or the tool's own exit code says went wrong, if anything."""
    found = _EXIT_CODE.search(f"{result.text[:_STATUS_CHARS]}\n{result.text[-_STATUS_CHARS:]}")
    if found and int(found[1][:9]):
        return f"exit code {found[1][:9]}"
    return "failed" if result.is_error else ""


def _facts(result: Node, draft: Draft, keeps_media: bool) -> Iterator[str]:
    if result.form == FORM:
        yield placeholders.facts_in(result.text)
        return
    yield from filter(None, [failure(result)])
    if not result.edited and (lines := numbered_range(result.text)):
        yield f"lines {lines[0]}-{lines[1]}"
    for media in () if keeps_media else result.media:
        yield f"image {draft.id_of(media.data)}"
    if result.spill or result.text or keeps_media:
        draft.originals += [] if result.spill else [result.text]
        yield placeholders.result(result.original_id, result.baseline)
    elif not result.media:
        yield "no output"


def _call(call: Call) -> tuple[str, bool]:
    """The call as its line shows it, and whether that is all of it."""
    subjects, ranges, rest = list[str](), list[str](), list[str]()
    for key, value in call.parsed.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if files := arguments.patched_files(arguments.Field(key, text)):
            return " ".join([call.name, *map(_quoted, files[:_PATCHED_FILES])]), False
        if _SUBJECT_KEY.search(key) and not isinstance(value, int):
            subjects.append(text)
        else:
            (ranges if _RANGE_KEY.search(key) else rest).append(f"{key}={text}")
    if not subjects and (inner := command_of(call.parsed)):
        return f"{call.name} {_quoted(inner)}", False
    others, room = " ".join([*ranges, *rest]), _REST_CHARS * (1 if subjects else 2)
    shown = others if len(others) <= room else " ".join(ranges) if subjects else others
    line = " ".join(filter(None, [call.name, *map(_quoted, subjects), _start(shown, room)]))
    return line, all(text in line for text in (*subjects, others))


def _quoted(text: str) -> str:
    return f"`{_start(text, _SUBJECT_CHARS)}`"


def _start(text: str, chars: int) -> str:
    line = "".join(text[:chars].splitlines()[:1])
    return line + "…" * (line != text)
