"""Healing: archiving again, from the caller's history, originals that the archive has lost.

An id is *published* once a text that we sent to the model names it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress

from token_optimizer.errors import ArchiveError
from token_optimizer.loader.context import Context
from token_optimizer.reducers.placeholders import short
from token_optimizer.sessions.decisions import Decisions
from token_optimizer.stores.choice import archives_of
from token_optimizer.values import Agent, Node, Surface, events
from token_optimizer.values.messages import spill_id

_ID = re.compile(r"sha256:[0-9a-f]{12}")
_UNKNOWN = object()


class Healing:
    """Finds the published ids that the archive lacks, and stores their texts again.

    Only a text that matches a published id is stored, so nothing redacted comes back.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._archive = next(iter(archives_of(context).values()), None)
        self.missing: set[str] = set()
        """The short form of each published id that the archive lacks."""
        self._found: list[str] = []
        self._version: Hashable = _UNKNOWN

    def doubt(self) -> None:
        """Have the next `check` look at every id."""
        self._version = _UNKNOWN

    def check(self, agent: Agent, decisions: Decisions) -> bool:
        """Look for lost ids if the archive may have changed, and return whether any are lost.

        If so, the history has to be gone through again to find their texts.
        """
        try:
            version = self._archive.version(agent) if self._archive else None
            if version == self._version:
                return False
            self.missing = self._absent(agent, set(_published(decisions)))
        except Exception as error:
            self._context.fail(agent, "archive_load", error)
            return False
        self._version = version
        return bool(self.missing)

    def result(self, node: Node, spill: str, decide_again: Callable[[], object]) -> None:
        """Recover the original of a result that was archived as `spill` when new, if it is lost."""
        if short(spill) in self.missing and not self._offer(node.text):
            self.missing.remove(short(spill))
            decide_again()  # Another plugin changed it first, and will do so again.

    def cut(self, agent: Agent, cut: events.Cut, surface: Surface) -> None:
        """Recover the lost originals of a cut. Call it just before the cut is applied."""
        for edit in cut["edits"]:
            positions = (surface.position(key) for key in edit["keys"])
            nodes = [surface[position] for position in positions if position is not None]
            if short(edit["spill"]) in self.missing and edit["note"]:
                self.save(agent)
                asked = {"agent": agent, "form": edit["form"], "nodes": nodes}
                made = self._context.ask_each(agent, "archive_originals", **asked)
                for text in made or ():
                    # A transcript names the results in it.
                    if self._offer(text):
                        self.missing |= self._absent(agent, set(_ID.findall(text)))
            for node in nodes:
                for text in _texts_of(node):
                    self._offer(text)
            self._offer("\n".join(n.reasoning for n in nodes if n.reasoning and not n.sealed))

    def save(self, agent: Agent) -> None:
        found, self._found = self._found, []
        try:
            if found:
                self._context.archive_all(agent, found)
        except Exception as error:
            self._context.fail(agent, "archive_save", error)
            self.doubt()

    def _offer(self, text: str) -> bool:
        if (id := short(spill_id(text))) not in self.missing:
            return False
        self.missing.remove(id)
        self._found.append(text)
        return True

    def _absent(self, agent: Agent, wanted: set[str]) -> set[str]:
        if self._archive and wanted:
            return wanted - set(map(short, self._archive.ids(agent)))
        for id in list(wanted):
            with suppress(ArchiveError):
                self._context.load(agent, id)
                wanted.remove(id)
        return wanted


def _published(decisions: Decisions) -> Iterator[str]:
    yield from (short(each.spill) for each in decisions.results.values() if each and each.spill)
    for edit in (edit for cuts in decisions.cuts.values() for cut in cuts for edit in cut["edits"]):
        yield from _ID.findall(f"{edit['spill']} {edit['text']}")


def _texts_of(node: Node) -> Iterable[str]:
    return [node.text, *(c.arguments for c in node.calls), *(each.data for each in node.media)]
