"""The user's own composition, mounted so that it stores nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from token_optimizer import Host, Session, hookimpl, mount, settings
from token_optimizer.errors import Unavailable
from token_optimizer.loader.composition import Patch, compose, find_home
from token_optimizer.replay.logs import Recording
from token_optimizer.sessions.host import Clock
from token_optimizer.settings.keys import KEYS
from token_optimizer.values.messages import spill_id
from token_optimizer.values.results import Artifact

_STORES = ("archive", "sessionLog")
_ROWS_LEFT_OUT = ("audit", "retention")
"""`audit` would report sessions that never ran, and `retention` would delete real ones."""


class Sandbox:
    """One profile's plugins. With no `profile`, the one that the patches choose."""

    def __init__(self, patches: Sequence[Patch], profile: str | None = None) -> None:
        if profile:  # A row's `config` is replaced whole, so the user's keys are repeated.
            config = {**_config(patches), "profile": profile}
            patches = [*patches, [{"id": settings.ROW, "config": config}]]
        self._context = mount(patches)
        self._archive, self._numbers = _MemoryArchive(), count(1)
        self.settings = self._context.settings
        manager = self._context.manager
        for name, plugin in manager.list_name_plugin():
            if name in _ROWS_LEFT_OUT or _is_store(plugin):
                manager.unregister(plugin)
        manager.register(self._archive)

    @contextmanager
    def session(self, recording: Recording, clock: Clock) -> Iterator[Session]:
        """A session that is forgotten afterwards, so that a large folder needs no more memory."""
        with Host([], self._context, clock) as host:
            yield host.session(
                f"replay-{next(self._numbers)}",
                model=recording.model,
                provider=recording.provider,
                context_window=recording.context_window,
            )
        self._archive.texts.clear()


def configured_profile(patches: Sequence[Patch]) -> str:
    """The profile that an agent would get with these patches."""
    return str(_config(patches).get("profile", KEYS["profile"].default))


def _config(patches: Sequence[Patch]) -> Mapping[str, Any]:
    return next(row.config for row in compose(patches, find_home()) if row.id == settings.ROW)


def _is_store(plugin: object) -> bool:
    """Whether a plugin is a store. It goes by service, since users may mount their own stores."""
    return getattr(plugin, "provides", None) in _STORES or hasattr(plugin, "spill_store_save")


class _MemoryArchive:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}

    @hookimpl
    def archive_save(self, texts: list[str]) -> list[str]:
        names = list(map(spill_id, texts))
        self.texts.update(zip(names, texts, strict=True))
        return names

    @hookimpl
    def archive_load(self, spill_id: str) -> Artifact:
        if spill_id not in self.texts:
            raise Unavailable("SPILL_ID is unavailable for this session lineage")
        return Artifact(spill_id, self.texts[spill_id])
