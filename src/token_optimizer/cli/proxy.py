"""`token-optimizer proxy`: serve any client of the three APIs."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from token_optimizer.cli import options


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    required=True,
    metavar="NUMBER",
    help="The port on 127.0.0.1, or 0 for a free one.",
)
@click.option(
    "--upstream",
    metavar="URL",
    help="Each request's path is appended to it.  [default: the maker of each API]",
)
@options.holdout_option
@options.subscription_option
@options.patch_option
def proxy(
    port: int,
    upstream: str | None,
    holdout: float,
    rewrite_subscription: bool,
    patches: Sequence[Path],
) -> None:
    """Relay requests to a model's API, and shorten their history on the way.

    It serves Anthropic's Messages API, and OpenAI's Responses and Chat Completions. Only a request
    that offers retrieve_spill is changed. `token-optimizer mcp` serves that tool.
    """
    with options.needs_extra("proxy"):
        from token_optimizer.proxy import hosting, server
        from token_optimizer.proxy.exchange import Service
        from token_optimizer.proxy.upstream import base_url

    routes = {"": None if upstream is None else base_url(upstream)}
    with hosting.load(patches) as host, options.listen(port) as listener:
        service = Service(host, holdout, rewrite_subscription)

        async def serve() -> None:
            ended = asyncio.Event()
            with suppress(NotImplementedError):  # Windows has no such signal.
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
            async with server.serving(service, listener, routes, os.environ):
                click.echo(f"http://{options.LOOPBACK}:{listener.getsockname()[1]}")
                click.echo("Give a client that base URL. Ctrl+C stops the proxy.", err=True)
                await ended.wait()

        with suppress(KeyboardInterrupt):
            asyncio.run(serve())
    if service.tally.sums()["requests"]:
        click.echo(f"token-optimizer: {service.tally.line()}", err=True)
