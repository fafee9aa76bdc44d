"""`token-optimizer dsh`: install the plugin in DeepSeek Harness, check it, and remove it."""

import json
import textwrap
from dataclasses import asdict
from pathlib import Path

import click

from token_optimizer.adapters.dsh import install as files
from token_optimizer.adapters.dsh.doctor import Finding, examine
from token_optimizer.adapters.dsh.install import Profile
from token_optimizer.cli.options import json_option, patch_option
from token_optimizer.measure.tokens import fetch_pinned

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
profile_option = click.option(
    "--profile",
    required=True,
    metavar="NAME",
    callback=lambda _context, _option, name: Profile.named(name),
    help="The DSH profile, such as web, headless or sdk.",
)


@click.group()
def dsh() -> None:
    """Run inside DeepSeek Harness, whose home is $DSH_HOME or ~/.dsh."""


@dsh.command()
@profile_option
@patch_option
def install(profile: Profile, patches: tuple[Path, ...]) -> None:
    """Add the plugin to a profile, and check that it starts.

    Run it again after an upgrade. --patch names files that you start DSH with, for the check.
    """
    files.install(profile)
    fetch_pinned(profile.home)  # A failure shows among the findings.
    _report(examine(profile, patches))
    click.echo(f"Installed in profile {profile.name}. Restart DSH if it is running.")


@dsh.command()
@profile_option
def uninstall(profile: Profile) -> None:
    """Remove the plugin. Sessions, the archive and your settings stay."""
    if files.uninstall(profile):
        click.echo(f"Removed from profile {profile.name}. The archive in {profile.home} stays.")
    else:
        click.echo(f"Not installed in {profile.manifest.parent}.")


@dsh.command()
@profile_option
@patch_option
@json_option
def doctor(profile: Profile, patches: tuple[Path, ...], as_json: bool) -> None:
    """Say what is wrong, by booting DSH with no model and no network.

    --patch names files that you start DSH with. Exits with 1 if there is a problem.
    """
    _report(examine(profile, patches), as_json)


def _report(findings: list[Finding], as_json: bool = False) -> None:
    healthy = all(finding.status != "problem" for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": healthy, "findings": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            status = click.style(f"{finding.status:<9}", fg=_COLOURS[finding.status])
            detail = textwrap.indent(finding.detail, " " * 9).lstrip()
            click.echo(f"{status}{finding.check}: {detail}")
    if not healthy:
        raise SystemExit(1)
