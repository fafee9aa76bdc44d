"""`token-optimizer migrate`: copy a local home into PostgreSQL."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from token_optimizer import Host
from token_optimizer.cli.options import json_option, patch_option
from token_optimizer.settings.store import VARIABLE
from token_optimizer.stores.archive import FileArchive
from token_optimizer.stores.choice import default_archive
from token_optimizer.stores.copying import copy
from token_optimizer.stores.sqlite import SqliteLog

_REMARKS = {
    "alreadyThere": "session(s) were there already",
    "conflicts": "session(s) differ in the database, which keeps its own",
    "unknownArchives": "archive folder(s) belong to no session in the log, and were left out",
    "damagedTexts": "text(s) are damaged, and were left out",
}


@click.command()
@patch_option
@json_option
def migrate(patches: Sequence[Path], as_json: bool) -> None:
    """Copy the home's sessions and archive into the database that TOKEN_OPTIMIZER_STORE names.

    The home is left as it is. Run it again to add what is new.
    """
    with Host.load(patches=patches) as host, closing(SqliteLog(host.home)) as local:
        if not (place := host.settings["store"]):
            raise click.UsageError(f"name the database in {VARIABLE}, or in the setting `store`")
        host.log.space()  # So that a database that is out of reach is an error, whatever the home.
        target = host.log, default_archive(host.context)
        counts = copy(host.settings, (local, FileArchive(host.settings)), target)
    if as_json:
        click.echo(json.dumps({key: counts[key] for key in ("sessions", "texts", *_REMARKS)}))
    else:
        copied = f"{counts['sessions']:,} session(s) and {counts['texts']:,} text(s)"
        click.echo(f"Copied {copied} from {host.home} to {place}.")
        for key in filter(counts.get, _REMARKS):
            click.echo(f"{counts[key]:,} {_REMARKS[key]}.")
    if counts["conflicts"] or counts["damagedTexts"]:
        raise SystemExit(1)
