"""`token-optimizer mcp`: the retrieval tool, for a client that is set up by hand."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from token_optimizer.cli import options


@click.command()
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="The proxy's TOKEN_OPTIMIZER_HOME, for a client that passes no environment on.",
)
@options.patch_option
def mcp(home: Path | None, patches: Sequence[Path]) -> None:
    """Serve retrieve_spill over MCP, on standard input and output."""
    with options.needs_extra("proxy"):
        from token_optimizer.proxy import hosting, mcp_server

    with hosting.load(patches, home) as host, suppress(KeyboardInterrupt):
        asyncio.run(mcp_server.serve(host))
