"""`token-optimizer retrieve`: print archived text."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from token_optimizer import Agent, Host, LogError
from token_optimizer.cli.options import patch_option, write_exactly
from token_optimizer.errors import Unavailable
from token_optimizer.originals.selection import MAX_CHARS, BadSelection, Selection
from token_optimizer.stores.choice import archives_of
from token_optimizer.stores.ids import digits_of
from token_optimizer.values.results import Artifact


@click.command()
@click.argument("spill_id")
@click.option("--query", metavar="TEXT", help="Show the lines that hold this text, in any case.")
@click.option("--path", metavar="JMESPATH", help="Select from JSON, as in data[0].name.")
@click.option("--start-line", "startLine", type=click.IntRange(1), help="The first line, from 1.")
@click.option("--end-line", "endLine", type=click.IntRange(1), help="The last line.")
@click.option("--offset", type=click.IntRange(0), help="The first character, from 0.")
@click.option("--limit", type=click.IntRange(1), help=f"How many characters, up to {MAX_CHARS}.")
@click.option("--session", metavar="ID", help="Look only where this session may.")
@patch_option
def retrieve(spill_id: str, session: str | None, patches: Sequence[Path], **part: Any) -> None:
    """Print the original that SPILL_ID names, byte for byte, or a part as the model would get it.

    The first 12 hex digits of an id are enough.
    """
    try:
        selection = Selection.of(part)
    except BadSelection as error:
        raise click.UsageError(str(error)) from error
    with Host.load(patches=patches) as host:
        artifact = _as_session(host, session, spill_id) if session else _anywhere(host, spill_id)
    if all(value is None for value in part.values()):
        write_exactly(artifact.text)
    else:
        try:
            write_exactly(selection.excerpt(artifact.document) + "\n")
        except BadSelection as error:
            raise click.UsageError(str(error)) from error


def _as_session(host: Host, session: str, spill_id: str) -> Artifact:
    record = host.log.record(session)
    agent = host.agent_of(record) if record else Agent(session, host.settings)
    return host.context.load(agent, spill_id)


def _anywhere(host: Host, spill_id: str) -> Artifact:
    """Look in every session's archive, which the owner of the files may read."""
    agents = []
    try:
        agents = list(map(host.agent_of, host.log.records()))
    except LogError as error:
        click.echo(f"Warning: {error}", err=True)
    archives = archives_of(host.context).values()
    loaders = [each.load for archive in archives if archive for each in archive.holdings(agents)]
    if None in archives:  # It cannot list, so each session asks it.
        loaders += [partial(host.context.load, agent) for agent in agents]
    digits_of(spill_id)
    for load in loaders:
        with suppress(Unavailable):
            return load(spill_id)
    raise click.ClickException(f"no archive of {host.settings.place} holds {spill_id}")
