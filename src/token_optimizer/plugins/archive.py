"""The archive plugin: originals in files or in PostgreSQL, as the setting `store` says."""

from __future__ import annotations

from collections.abc import Sequence

from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.context import Context
from token_optimizer.stores.choice import default_archive
from token_optimizer.values import Agent, Artifact


class Archive:
    """Implements the archive hooks. A subclass may set `store` to any `values.Archive`."""

    provides = "archive"

    def __init__(self, context: Context) -> None:
        self.store = default_archive(context)

    @hookimpl
    def session_start(self, agent: Agent) -> None:
        self.store.start(agent)

    @hookimpl
    def archive_save(self, agent: Agent, texts: Sequence[str]) -> list[str]:
        return self.store.save(agent, texts)

    @hookimpl
    def archive_load(self, agent: Agent, spill_id: str) -> Artifact:
        return self.store.load(agent, spill_id)
