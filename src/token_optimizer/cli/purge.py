"""`token-optimizer purge`: delete sessions from the log and the archive."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import click

from token_optimizer import Host
from token_optimizer.cli.options import json_option, patch_option, prefix_option
from token_optimizer.errors import CorruptLog
from token_optimizer.stores import purge as purging
from token_optimizer.stores.choice import archives_of
from token_optimizer.stores.sqlite import SqliteLog
from token_optimizer.values import Agent


@click.command()
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Purge the sessions that have been idle this long.",
)
@prefix_option
@click.option("--all", "everything", is_flag=True, help="Purge every session.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@patch_option
@json_option
def purge(
    sessions: Sequence[str],
    days: float | None,
    prefix: str,
    everything: bool,
    dry_run: bool,
    patches: Sequence[Path],
    as_json: bool,
) -> None:
    """Delete sessions from the log and the archive, for good.

    Archived text that a surviving fork or sub-agent can still read is kept until that goes too.
    """
    if bool(sessions) + (days is not None or bool(prefix)) + everything != 1:
        raise click.UsageError("name sessions, or give --prefix or --older-than, or give --all")
    with Host.load(patches=patches) as host:
        if unknown := _unknown(host, sessions):
            raise click.ClickException(f"there is no session {unknown[0]!r}; `stats` lists them")
        if everything:
            purged = _everything(host, dry_run)
        else:
            purged = host.purge(sessions or None, prefix or None, days, dry_run)
        if purged.sessions and not dry_run and isinstance(host.log, SqliteLog):
            host.log.shrink()
    if as_json:
        counts = {"archiveFolders": purged.archives, "sparedFolders": purged.spared}
        report = {"dryRun": dry_run, "sessions": purged.sessions, **counts, "bytes": purged.bytes}
        click.echo(json.dumps(report))
        return
    for name in purged.sessions if dry_run else ():
        click.echo(name)
    click.echo(
        f"{'Would purge' if dry_run else 'Purged'} {len(purged.sessions)} session(s) from the log, "
        f"and {purged.archives} archive(s) of {purged.bytes:,} bytes."
    )
    if purged.spared:
        click.echo(f"{purged.spared} archive(s) stay, as a surviving session reads them.")


def _unknown(host: Host, sessions: Sequence[str]) -> list[str]:
    agents = [Agent(id, host.settings) for id in sessions if host.log.record(id) is None]
    archives = filter(None, archives_of(host.context).values() if agents else ())
    archived = {each.session for archive in archives for each in archive.holdings(agents)}
    return [agent.id for agent in agents if agent.id not in archived]


def _everything(host: Host, dry_run: bool) -> purging.Purged:
    """Purge every session, and delete a SQLite log that is too damaged to read."""
    try:
        return purging.purge(host.context, host.log, purging.Choice(), dry_run)
    except CorruptLog:
        if not isinstance(host.log, SqliteLog):
            raise
        purged = purging.purge(host.context, SqliteLog(), purging.Choice(), dry_run)
        if not dry_run:
            host.log.destroy()
        return purged
