"""`token-optimizer config`: the composed rows, and where each value came from."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from token_optimizer import Host, settings
from token_optimizer.cli.options import json_option, patch_option
from token_optimizer.loader.composition import Row
from token_optimizer.settings.keys import KEYS
from token_optimizer.settings.store import VARIABLE


@click.command()
@patch_option
@json_option
def config(patches: Sequence[Path], as_json: bool) -> None:
    """Show the configured plugins and settings, and where each value came from."""
    with Host.load(patches=patches) as host:
        rows = [_describe(host, row) for row in host.rows]
    if as_json:
        click.echo(json.dumps({"home": str(host.home), "rows": rows}, indent=2, default=str))
    else:
        click.echo("\n".join([f"home: {host.home}", *(line for r in rows for line in _lines(r))]))


def _describe(host: Host, row: Row) -> dict[str, Any]:
    is_settings = row.id == settings.ROW
    values = {}
    for key, value in (host.settings if is_settings else row.config).items():
        source = row.source("config")
        if key not in row.config:
            source = "default" if value == KEYS[key].default else "default, from other values"
            source = VARIABLE if key == "store" and value else source
        active = not is_settings or host.settings.is_active(key)
        values[key] = {"value": value, "source": source, "active": active}
    return {
        "id": row.id,
        "name": row.name,
        "source": row.source("name"),
        "disabled": row.disabled,
        "disabledBy": row.source("disabled") if row.disabled else None,
        "isolate": row.isolate,
        "config": values,
        "rows": [_describe(host, member) for member in row.rows],
    }


def _lines(row: dict[str, Any]) -> Iterator[str]:
    notes = [row["source"], *([f"disabled by {row['disabledBy']}"] if row["disabled"] else [])]
    notes += [f"isolates {service}" for service, alone in row["isolate"].items() if alone]
    yield f"{click.style(row['id'], bold=True)}: {row['name']}{_comment(notes)}"
    for key, entry in row["config"].items():
        # Defaults that are unset, or that the profile ignores, would bury the rest.
        if not entry["source"].startswith("default") or (
            entry["active"] and entry["value"] is not None
        ):
            notes = [entry["source"], *([] if entry["active"] else ["inactive in this profile"])]
            value = json.dumps(entry["value"], ensure_ascii=False, default=str)
            yield f"  {key}: {value}{_comment(notes)}"
    yield from (f"  {line}" for member in row["rows"] for line in _lines(member))


def _comment(notes: list[str]) -> str:
    return click.style(f"  # {'; '.join(notes)}", dim=True)
