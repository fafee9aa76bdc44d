"""`token-optimizer run`: a coding agent behind a proxy of its own."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from token_optimizer.cli import options


@click.command(context_settings={"allow_interspersed_args": False})
@options.holdout_option
@options.subscription_option
@options.patch_option
@click.argument("client", type=click.Choice(["claude", "codex", "opencode"]))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
def run(
    holdout: float,
    rewrite_subscription: bool,
    patches: Sequence[Path],
    client: str,
    arguments: Sequence[str],
) -> None:
    """Run a coding agent with a lower bill, and say at the end what was saved.

    Everything after the client's name goes to the client. None of its settings files is changed.
    """
    if os.name != "posix":
        raise click.ClickException("`run` needs Linux or macOS; here, use `token-optimizer proxy`")
    if (program := shutil.which(client)) is None:
        raise click.ClickException(f"`{client}` is not on the PATH; install it first")
    with options.needs_extra("proxy"):
        from token_optimizer.proxy import hosting, launcher, process
        from token_optimizer.proxy.exchange import Service

    with hosting.load(patches) as host, options.listen(0) as listener:
        service = Service(host, holdout, rewrite_subscription, project=str(Path.cwd()))
        status, line = launcher.run(client, program, arguments, service, listener, patches)
    with suppress(OSError):  # The terminal may have gone.
        click.echo(f"token-optimizer: {line}", err=True)
    process.exit_like(status)
