"""The host that the proxy and its MCP server share, and how long their sessions are kept."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from token_optimizer.loader.composition import Patch, compose, find_home
from token_optimizer.loader.mounting import mount_rows
from token_optimizer.sessions.host import Host
from token_optimizer.stores.purge import expire
from token_optimizer.values import Record

IDLE_DAYS = 30
"""The default retention. The client holds the originals, so a later resume archives them anew."""


def load(patches: Iterable[Patch], home: Path | None = None) -> Host:
    """Load the user's composition without the compaction engine, as clients make summaries."""
    rows = compose(patches, folder := find_home(home))
    return Host(rows, mount_rows(rows, folder, without="compaction"))


def is_proxied(record: Record) -> bool:
    return "client" in record.labels


def purge_idle(host: Host) -> None:
    expire(host.context, host.settings["retentionDays"] or IDLE_DAYS, is_proxied)
