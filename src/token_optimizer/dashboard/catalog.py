"""The sessions that the dashboard may show. Every page reaches the stores through this."""

from __future__ import annotations

from dataclasses import dataclass

from token_optimizer import Host, LogError
from token_optimizer.dashboard.bills import Bill
from token_optimizer.dashboard.links import NotFound
from token_optimizer.dashboard.timeline import Timeline
from token_optimizer.measure.holdout import HELD_OUT
from token_optimizer.stores.inheritance import events_of
from token_optimizer.stores.sqlite import SqliteLog
from token_optimizer.values import Record
from token_optimizer.values.log import Figures
from token_optimizer.values.results import Artifact


@dataclass(frozen=True)
class Entry:
    """A session with its figures."""

    record: Record
    figures: Figures
    bill: Bill

    @property
    def about(self) -> list[str]:
        """Whatever is known of its client, project, model and profile."""
        labels, header = self.record.labels, self.record.header
        policy = "held out" if self.is_held_out else header["settings"]["profile"]
        return [
            *filter(None, [labels.get("client"), labels.get("project"), header["model"], policy])
        ]

    @property
    def is_held_out(self) -> bool:
        return self.record.labels.get("group") == HELD_OUT


class Catalog:
    def __init__(self, host: Host, prefix: str = "") -> None:
        self._host, self.home, self.prefix = host, host.settings.place, prefix
        self._entries: dict[str, Entry] = {}
        self._had_log = False

    def shows(self, id: str) -> bool:
        return id.startswith(self.prefix)

    def records(self) -> list[Record]:
        """The sessions' records, the most recently used first."""
        return self._host.log.records(self.prefix)

    def record(self, id: str) -> Record:
        record = self._host.log.record(id) if self.shows(id) else None
        if record is None:
            raise NotFound("There is no such session. It may have been purged.")
        return record

    def entries(self) -> list[Entry]:
        entries = [self.entry(record) for record in self.records()]
        self._entries = {entry.record.id: entry for entry in entries}
        return entries

    def entry(self, record: Record) -> Entry:
        """A session's entry. It is cached, as an older release's figures need every event read."""
        known = self._entries.get(record.id)
        if known and known.record.updated == record.updated:
            return known
        figures = self._host.projection_of(record)
        if "netTokens" not in figures:
            raise NotFound("There are no figures: the row `projection` is disabled, or has failed.")
        own_prices = self._host.agent_of(record).settings["prices"]
        return Entry(record, figures, Bill.of(figures, record.header["provider"], own_prices))

    def timeline(self, record: Record) -> Timeline:
        return Timeline(events_of(self._host.log, record.id))

    def original(self, record: Record, spill: str) -> Artifact:
        """Load a text that this session could itself retrieve. Raises `ArchiveError`."""
        return self._host.context.load(self._host.agent_of(record), spill)

    def check_log(self, reopen: bool) -> None:
        """Raise if the log has gone. An open connection would go on reading a deleted one."""
        if not (isinstance(log := self._host.log, SqliteLog) and log.path):
            return
        exists = log.path.exists()
        if reopen or not exists:
            log.close()
        if self._had_log and not exists:
            raise LogError(f"The session log in {self.home} has been deleted, with its sessions.")
        self._had_log = exists
