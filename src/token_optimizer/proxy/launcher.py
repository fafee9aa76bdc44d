"""One run of a coding agent behind a proxy of its own."""

from __future__ import annotations

import asyncio
import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from logging.handlers import MemoryHandler
from pathlib import Path

from token_optimizer import diagnostics
from token_optimizer.errors import ConfigError
from token_optimizer.proxy import server
from token_optimizer.proxy.clients import Invocation, Launch, Unreachable
from token_optimizer.proxy.exchange import Service
from token_optimizer.proxy.process import Client


def run(
    name: str,
    program: str,
    arguments: Sequence[str],
    service: Service,
    listener: socket.socket,
    patches: Sequence[Path],
) -> tuple[int, str]:
    """Run the client. Returns its exit status, and the closing line to print."""
    # Only the client is told the path, so nobody else on this computer can use the port.
    secret, (address, port) = f"/{secrets.token_hex(12)}", listener.getsockname()
    # `-P` keeps the modules of the user's project from standing in for ours.
    mcp = [sys.executable, "-P", "-m", "token_optimizer", "mcp", f"--home={service.host.home}"]
    mcp += [f"--patch={path.absolute()}" for path in patches]
    with tempfile.TemporaryDirectory(prefix="token-optimizer-") as scratch:
        url = f"http://{address}:{port}{secret}"
        invocation = Invocation(program, arguments, dict(os.environ), url, mcp, Path(scratch))
        try:
            launch = _configure(name, invocation)
        except (ConfigError, Unreachable) as cause:
            return Client().run(
                program, arguments, os.environ
            ), f"no request came through: {cause}."
        routes = {secret + path: upstream for path, upstream in launch.routes.items()}
        client = Client()
        with _held_warnings(), _in_background(service, listener, routes, launch):
            status = client.run(program, launch.arguments, launch.environment)
    if not service.tally.sums()["requests"]:
        return status, f"no request came through: {launch.silence}."
    return status, service.tally.line()


def _configure(name: str, invocation: Invocation) -> Launch:
    try:
        launch: Launch = import_module(f"{__package__}.clients.{name}").configure(invocation)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Unreachable(f"the settings of {name} are not in the form that we know") from error
    return launch


@contextmanager
def _in_background(
    service: Service, listener: socket.socket, routes: server.Routes, launch: Launch
) -> Iterator[None]:
    started = Future[Callable[[], object]]()

    async def serve() -> None:
        ended = asyncio.Event()
        try:
            async with server.serving(service, listener, routes, launch.network):
                started.set_result(
                    partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set)
                )
                await ended.wait()
        except Exception as error:
            started.set_exception(error)

    (thread := threading.Thread(target=asyncio.run, args=[serve()], daemon=True)).start()
    stop = started.result()
    try:
        yield
    finally:
        stop()
        thread.join()


@contextmanager
def _held_warnings() -> Iterator[None]:
    """Hold our warnings back until the client has ended, as it draws on the terminal."""
    held = MemoryHandler(sys.maxsize, logging.CRITICAL + 1, logging.StreamHandler())
    diagnostics.LOGGER.addHandler(held)
    try:
        yield
    finally:
        diagnostics.LOGGER.removeHandler(held)
        held.close()
