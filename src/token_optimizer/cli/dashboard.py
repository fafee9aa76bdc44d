"""`token-optimizer dashboard`: a read-only local page of the savings."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from token_optimizer import Host
from token_optimizer.cli.options import LOOPBACK, listen, needs_extra, patch_option, prefix_option


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="NUMBER",
    help="The port on 127.0.0.1.  [default: a free one]",
)
@prefix_option
@patch_option
def dashboard(port: int, prefix: str, patches: Sequence[Path]) -> None:
    """Show the bill, the saving and each cut in a browser, live while agents run."""
    with needs_extra("dashboard"):
        from token_optimizer.dashboard import server

    with Host.load(patches=patches) as host:
        listener = listen(port)
        token = secrets.token_urlsafe(24)
        with listener, suppress(KeyboardInterrupt):
            click.echo(f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
            click.echo("Open that address in a browser. Ctrl+C stops the dashboard.", err=True)
            server.serve(server.application(host, token, prefix), listener)
