"""`token-optimizer tokenizers`: list the tokenizers that give exact counts, and download them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from token_optimizer import Host
from token_optimizer.cli.options import json_option, patch_option
from token_optimizer.measure import tokens, vocabularies
from token_optimizer.measure.vocabularies import TokenizerError, Vocabulary


@click.command()
@click.argument("action", type=click.Choice(["list", "download"]), default="list")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@patch_option
@json_option
def tokenizers(action: str, names: Sequence[str], patches: Sequence[Path], as_json: bool) -> None:
    """List or download the tokenizers that give exact counts.

    NAME is a Hub repository or a DeepSeek model. Without one, `list` shows the `tokenizer` setting
    and DeepSeek's tokenizers, and `download` fetches the setting's or, if it is unset, DeepSeek's.
    """
    with Host.load(patches=patches) as host:
        home, setting = host.home, host.settings["tokenizer"]
    configured = vocabularies.named(setting, home) if setting else None
    if names:
        chosen = [
            vocabularies.for_model(None, n, home) or vocabularies.named(n, home) for n in names
        ]
    elif configured and action == "download":
        chosen = [configured]
    else:
        chosen = [*filter(None, [configured]), *vocabularies.pinned(home)]
    rows = [_row(each, each == configured, action == "download") for each in dict.fromkeys(chosen)]
    click.echo(json.dumps({"tokenizers": rows}, indent=2) if as_json else _listing(rows))
    if action == "download" and any(row["status"] != "ready" for row in rows):
        raise SystemExit(1)


def _row(vocabulary: Vocabulary, configured: bool, download: bool) -> dict[str, Any]:
    pin = vocabulary.pin
    status, revision, problem = "ready", pin.revision if pin else None, None
    try:
        revision = (tokens.fetch if download else tokens.load)(vocabulary).revision
    except TokenizerError as error:
        status, problem = "failed", str(error)
        if vocabulary.on_hub and not download:
            advice = f"run `{vocabulary.command}`"
            missing = isinstance(error.__cause__, FileNotFoundError)
            status, problem = ("missing", advice) if missing else (status, f"{error}; {advice}")
    return {
        "name": vocabulary.name,
        "status": status,
        "revision": revision,
        "models": list(pin.models) if pin else [],
        "configured": configured,
        "path": str(vocabulary.path),
        "problem": problem,
    }


def _listing(rows: list[dict[str, Any]]) -> str:
    blocks = []
    for row in rows:
        status = click.style(row["status"], fg="green" if row["status"] == "ready" else "yellow")
        models = (
            "all, by the `tokenizer` setting" if row["configured"] else ", ".join(row["models"])
        )
        details = {
            "models": models or "none, until the `tokenizer` setting names it",
            "revision": row["revision"],
            "file": row["path"] if row["status"] == "ready" else None,
            "to fix" if row["status"] == "missing" else "problem": row["problem"],
        }
        lines = [f"  {label:<9}{value}" for label, value in details.items() if value]
        blocks.append("\n".join([f"{row['name']}: {status}", *lines]))
    return "\n\n".join(blocks)
