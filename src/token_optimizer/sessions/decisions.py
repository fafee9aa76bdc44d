"""A session's stored decisions, indexed for replay and for recognising our own output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from token_optimizer.values import Edit, Event, Node, events
from token_optimizer.values.events import CUT, RESULT
from token_optimizer.values.messages import spill_id


@dataclass(frozen=True)
class Rewrite:
    """An edit as it is stored, with enough detail to recognise its text if a caller sends it."""

    keys: Sequence[str]
    text: str | None
    """None restores the original, of which the log keeps no copy."""
    form: str
    spill: str
    note: bool
    needs: Sequence[str]
    words: Sequence[str]
    version: int
    baseline: int
    call_id: str
    hash: str
    keeps_media: bool
    spoken: Sequence[str]
    """The keys of the replies whose text stays before a note."""

    @classmethod
    def of(cls, edit: Edit, nodes: Sequence[Node], version: int) -> Rewrite:
        first = nodes[0]
        restores = not edit.note and spill_id(edit.text) == first.hash == edit.spill
        fields = {**vars(edit), "text": None if restores else edit.text}
        replies = [n for n in nodes if n.role == "assistant"] if fields.pop("keeps_words") else []
        return cls(
            **fields,
            spoken=[node.key for node in replies if node.text.strip()],
            version=version,
            baseline=sum(node.baseline for node in nodes),
            call_id=first.call_id,
            hash=first.hash,
        )

    @property
    def note_key(self) -> str:
        return f"{self.keys[0].partition('+')[0]}+{self.version}"

    def stored(self) -> events.StoredEdit:
        return cast(events.StoredEdit, dict(vars(self)))


def subject(event: Event[Any]) -> str | None:
    """What an event decides, if anything.

    Of two processes that decide the same subject, the first to store its event wins.
    """
    if event.kind == RESULT:
        return str(event.data["key"])
    return event.kind if event.kind in (CUT, events.REQUEST) else None


class Decisions:
    def __init__(self) -> None:
        self.results: dict[str, Rewrite | None] = {}
        """By node key: how the result was rewritten when new, or None if it was left whole."""
        self.cuts: defaultdict[str, list[events.Cut]] = defaultdict(list)
        """By anchor, the node after which a cut applies. A history without that node is not cut."""
        self._forms: dict[tuple[str, str], Rewrite] = {}
        self._notes_by_hash: defaultdict[str, list[Rewrite]] = defaultdict(list)
        self._notes_by_key: dict[str, Rewrite] = {}

    def add(self, event: Event[Any]) -> str | None:
        """Index `event`. Returns the key of the node at which it takes effect, if any."""
        data = event.data
        if event.kind == RESULT:
            rewrite = self._index(data["edit"]) if "edit" in data else None
            self.results.setdefault(data["key"], rewrite)
            return str(data["key"])
        if event.kind == CUT:
            self.cuts[data["anchor"]].append(data)
            for edit in data["edits"]:
                self._index(edit)
            return str(data["anchor"])
        return None

    def form_of(self, call_id: str, text_hash: str) -> Rewrite | None:
        """The rewrite that gave a result this text."""
        return self._forms.get((call_id, text_hash)) or self._forms.get(("", text_hash))

    def note_of(self, text_hash: str, occurrence: int) -> Rewrite | None:
        notes = self._notes_by_hash.get(text_hash)
        return notes[min(occurrence, len(notes) - 1)] if notes else None

    def replaced_by(self, note: Rewrite) -> Iterator[str]:
        """The keys of the caller's nodes that a note stands for, through any earlier notes."""
        waiting = [note]
        while waiting:
            for key in waiting.pop().keys:
                if key in self._notes_by_key:
                    waiting.append(self._notes_by_key[key])
                else:
                    yield key

    def _index(self, stored: Mapping[str, Any]) -> Rewrite:
        rewrite = Rewrite(**stored)
        if rewrite.text is not None:
            text_hash = spill_id(rewrite.text)
            if rewrite.note:
                self._notes_by_hash[text_hash].append(rewrite)
                self._notes_by_key[rewrite.note_key] = rewrite
            else:
                self._forms[rewrite.call_id, text_hash] = rewrite
        return rewrite
