"""What the subcommands share."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

LOOPBACK = "127.0.0.1"

patch_option = click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A YAML patch to apply. May be repeated.",
)


def _prefix(context: click.Context, option: click.Parameter, value: str | None) -> str:
    if value == "":  # An unset shell variable must not select every session.
        raise click.BadParameter("it is empty")
    return value or ""


prefix_option = click.option(
    "--prefix", metavar="TEXT", callback=_prefix, help="Only the sessions whose id starts so."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def write_exactly(text: str) -> None:
    """Write to standard output, turning bytes that were not UTF-8 back into themselves."""
    try:
        data = text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # Half a surrogate pair, from a host that cut a line inside one.
        data = text.encode("utf-8", "surrogatepass")
    click.echo(data, nl=False)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional extra, to say how to install it if they fail."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"install it with: pip install 'token-optimizer[{extra}]'"
        raise click.ClickException(f"the {extra} needs {error.name}; {advice}") from error


def listen(port: int) -> socket.socket:
    """Open a listening socket, on loopback only."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = f"cannot listen on port {port}; choose another with --port: {error.strerror}"
        raise click.ClickException(cause) from error


def _share(context: click.Context, option: click.Parameter, value: float) -> float:
    if not 0 <= value <= 1:
        raise click.BadParameter("give a share from 0 to 1, such as 0.2")
    return value


holdout_option = click.option(
    "--holdout",
    type=float,
    callback=_share,
    default=0,
    metavar="SHARE",
    help="Leave this share of new sessions unchanged, for `stats` to compare with the rest.",
)
subscription_option = click.option(
    "--rewrite-subscription",
    is_flag=True,
    help="Also change requests made with a Claude subscription's log-in. Anthropic's terms do not "
    "say that this is allowed.",
)
