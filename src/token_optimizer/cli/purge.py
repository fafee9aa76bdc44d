"""`token-optimizer purge`: delete sessions from the log and the archive."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Sequence
from pathlib import Path

import click

from token_optimizer import Host
from token_optimizer.cli.options import json_option, patch_option
from token_optimizer.stores import archive
from token_optimizer.stores.purge import DAY, Purge
from token_optimizer.stores.sqlite import CorruptLog


@click.command()
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Purge the sessions that have been idle this long.",
)
@click.option("--all", "everything", is_flag=True, help="Purge every session.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@patch_option
@json_option
def purge(
    sessions: Sequence[str],
    days: float | None,
    everything: bool,
    dry_run: bool,
    patches: Sequence[Path],
    as_json: bool,
) -> None:
    """Delete sessions from the log and the archive, for good.

    Archived text that a surviving fork or sub-agent can still read is kept until that goes too.
    """
    if bool(sessions) + (days is not None) + everything != 1:
        raise click.UsageError("name sessions, or give --older-than, or give --all")
    with Host.load(patches=patches) as host:
        log, root, corrupt = host.log, Path(host.settings["archiveRoot"]), False
        try:
            records = log.records()
        except CorruptLog:
            if not everything:
                raise
            records, corrupt = [], True
        known = {record.id for record in records}
        for name in sessions:
            if name not in known and not archive.folder(root, name).exists():
                raise click.ClickException(f"there is no session {name!r}; `stats` lists them")
        if sessions:
            plan = Purge.of_sessions(records, root, sessions)
        else:
            plan = Purge.before(
                records, root, math.inf if days is None else time.time() - days * DAY
            )
        size = plan.bytes
        if not dry_run:
            plan.carry_out(log)
            if corrupt:
                log.destroy()
            elif plan.sessions:
                log.shrink()
    if as_json:
        counts = {"archiveFolders": len(plan.folders), "sparedFolders": len(plan.spared)}
        click.echo(
            json.dumps({"dryRun": dry_run, "sessions": plan.sessions, **counts, "bytes": size})
        )
        return
    for name in plan.sessions if dry_run else ():
        click.echo(name)
    click.echo(
        f"{'Would purge' if dry_run else 'Purged'} {len(plan.sessions)} session(s) from the log, "
        f"and {len(plan.folders)} archive folder(s) of {size:,} bytes."
    )
    if plan.spared:
        click.echo(f"{len(plan.spared)} archive folder(s) stay, as a surviving session reads them.")
