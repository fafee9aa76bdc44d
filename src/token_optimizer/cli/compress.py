"""`token-optimizer compress`: run the result policy on one output."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import click

from token_optimizer import Host, ToolResult
from token_optimizer.cli.options import json_option, patch_option, write_exactly
from token_optimizer.values import events
from token_optimizer.values.agent import NODE_TOKENS
from token_optimizer.values.results import MAX_RESULT_CHARS


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--command", metavar="TEXT", help="The command that printed it, as a hint.")
@click.option("--model", help="Count tokens with this model's tokenizer.")
@patch_option
@json_option
def compress(
    file: BinaryIO, command: str | None, model: str | None, patches: Sequence[Path], as_json: bool
) -> None:
    """Reduce a tool's output, from FILE or standard input.

    The reduced text goes to standard output and the savings to standard error. The original is
    archived, and `retrieve` brings it back.
    """
    with Host.load(patches=patches) as host:
        if len(data := file.read(MAX_RESULT_CHARS + 1)) > MAX_RESULT_CHARS:
            raise click.ClickException(f"the input is above the limit of {MAX_RESULT_CHARS} bytes")
        text = data.decode("utf-8", "surrogateescape")
        name = f"compress-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        session = host.session(name, model=model)
        shown = session.post_execute(ToolResult(text, "bash", {"command": command or ""}))
        decided = session.agent.log.last(events.RESULT)
    facts, agent = decided and decided.data, session.agent
    reason = (facts and facts["reason"]) or "no policy"
    before = facts["tokensBefore"] - NODE_TOKENS if facts else agent.count(text)
    after = before if shown == text else agent.count(shown)
    spill = facts["edit"]["spill"] if facts and "edit" in facts else None
    if as_json:
        report: dict[str, object] = {"text": shown, "spillId": spill, "reason": reason}
        report |= {"charsBefore": len(text), "charsAfter": len(shown)}
        report |= {"tokensBefore": before, "tokensAfter": after, "exact": agent.counter.exact}
        click.echo(json.dumps(report))
        return
    write_exactly(shown if shown == text else f"{shown}\n")
    tokens = "tokens" if agent.counter.exact else "tokens (estimated)"
    if shown == text:
        summary = f"Unchanged ({reason}): {before:,} {tokens}."
    else:
        summary = (
            f"{len(text):,} -> {len(shown):,} chars, {before:,} -> {after:,} {tokens}: "
            f"{1 - after / before:.0%} saved."
        )
        summary += f"\nThe original: token-optimizer retrieve {spill[:19]}" if spill else ""
    click.echo(summary, err=True)
