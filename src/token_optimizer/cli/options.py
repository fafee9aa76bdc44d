"""What the subcommands share."""

from __future__ import annotations

from pathlib import Path

import click

patch_option = click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A YAML patch to apply. May be repeated.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def write_exactly(text: str) -> None:
    """Write to standard output, turning bytes that were not UTF-8 back into themselves."""
    try:
        data = text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # Half a surrogate pair, from a host that cut a line inside one.
        data = text.encode("utf-8", "surrogatepass")
    click.echo(data, nl=False)
