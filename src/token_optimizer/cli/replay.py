"""`token-optimizer replay`: what recorded sessions would have cost."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from token_optimizer.cli.options import json_option, patch_option
from token_optimizer.diagnostics import LOGGER
from token_optimizer.loader.composition import shipped
from token_optimizer.replay import page, run, terminal
from token_optimizer.replay.advice import Setup
from token_optimizer.replay.logs import (
    Recording,
    UnreadableLog,
    find_logs,
    installed_logs,
    read_log,
)
from token_optimizer.replay.report import report
from token_optimizer.replay.sandbox import Sandbox, configured_profile
from token_optimizer.replay.summary import Summary
from token_optimizer.settings.keys import PROFILES

SAMPLE = shipped("docs/samples/session.json")
_IN_THE_REPORT = "no rewrites without exact token counts"
"""A warning that the report gives once for all models."""


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(True, path_type=Path))
@click.option(
    "--profile",
    type=click.Choice([*PROFILES, "all"], case_sensitive=False),
    help="The profile to try, or all of them.  [default: the configured one]",
)
@click.option("--model", metavar="NAME", help="Price and count as this model, not the logged one.")
@click.option(
    "--context-window",
    "window",
    type=click.IntRange(1),
    metavar="TOKENS",
    help="The window to assume.  [default: the log's, or the model's]",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Also write one self-contained page with charts.",
)
@json_option
@patch_option
def replay(
    paths: Sequence[Path],
    profile: str | None,
    model: str | None,
    window: int | None,
    html: Path | None,
    as_json: bool,
    patches: Sequence[Path],
) -> None:
    """Show what token-optimizer would have saved in sessions that you have already run.

    PATH is an agent's log, or a folder of them. With none, the logs of the installed agents are
    read or, if there are none, a scripted sample. No model is called, and nothing is archived.
    """
    found = [file for path in paths for file in find_logs(path)] if paths else _installed()
    files = list({file.resolve(): file for file in found}.values())
    if html and not html.parent.is_dir():
        raise click.BadParameter(f"there is no folder {html.parent}", param_hint="--html")
    if html and html.resolve() in map(Path.resolve, files):
        raise click.BadParameter("it would overwrite a log", param_hint="--html")
    sandboxes = [Sandbox(patches, None if profile == "all" else profile)]
    chosen = sandboxes[0].settings["profile"]
    if profile == "all":
        sandboxes += [Sandbox(patches, name) for name in PROFILES if name != chosen]

    with _each_warning_once():
        assume = partial(_assuming, model, window)
        sessions, skipped = _replay_files(files, paths, assume, sandboxes)
    if not sessions:
        causes = skipped or ["no file there is named *.json or *.jsonl, compressed or not"]
        raise click.ClickException("\n".join(["found no session to replay:", *causes]))

    figures = report(sessions, chosen, skipped)
    best = figures["best_profile"] or chosen
    setup = Setup(configured_profile(patches), sandboxes[0].settings.home, patches)
    is_sample = [file.resolve() for file in files] == [SAMPLE.resolve()]
    summary = Summary(report(sessions, best, skipped), setup, is_sample)
    if html:  # First, since a reader such as `head` may end the command early.
        html.write_bytes(page.page(summary, sessions).encode())
        click.echo(f"Wrote {click.format_filename(html)}", err=True)
    if as_json:
        click.echo(json.dumps(figures, indent=2))
    else:
        terminal.show(summary, Console(highlight=False))


def _installed() -> list[Path]:
    found = installed_logs()
    if not any(found.values()):
        click.echo(f"Found no logs of {', '.join(found)}, so this is the sample.", err=True)
        return [SAMPLE]
    counts = (f"{agent} ({len(files):,})" for agent, files in found.items() if files)
    click.echo(f"Reading the logs of {', '.join(counts)}", err=True)
    return [file for files in found.values() for file in files]


def _replay_files(
    files: Sequence[Path],
    paths: Sequence[Path],
    assume: Callable[[Recording], Recording],
    sandboxes: Sequence[Sandbox],
) -> tuple[list[run.Replayed], list[str]]:
    """Return the replayed sessions, and why any file was skipped. Reads one file at a time."""
    sessions, skipped, seen = [], [], set[str]()
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Replaying", total=len(files))
        for done, file in enumerate(files, 1):
            try:
                recordings = read_log(file)
            except UnreadableLog as error:
                if file in paths:  # One bad file does not spoil a folder, but this was asked for.
                    raise
                skipped.append(str(error))
            else:
                skipped += [] if recordings else [f"{file}: the model has not replied yet"]
                recordings = [each.without_copies(seen) for each in recordings]
                steps = len(sandboxes) * sum(len(each.replies) for each in recordings)
                advance = partial(progress.advance, task, 1 / max(1, steps))
                for each in (each for each in recordings if each.replies):
                    sessions.append(run.replay(assume(each), sandboxes, advance))
            progress.update(task, completed=done)
    return sessions, skipped


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Drop repeated warnings. Every profile has its own host, and each would warn again."""
    told: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        told[record.getMessage()] += 1
        return told[record.getMessage()] == 1 and _IN_THE_REPORT not in record.getMessage()

    LOGGER.addFilter(is_new)
    try:
        yield
    finally:
        LOGGER.removeFilter(is_new)


def _assuming(model: str | None, window: int | None, recording: Recording) -> Recording:
    """Apply --model and --context-window. Another model drops the logged provider and window."""
    if model and model != recording.model:
        recording = replace(
            recording,
            model=model,
            provider=None,
            context_window=None,
            replies={at: replace(each, model=None) for at, each in recording.replies.items()},
            other_replies=tuple(replace(each, model=None) for each in recording.other_replies),
        )
    return replace(recording, context_window=window or recording.context_window)
