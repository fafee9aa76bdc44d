"""The `token-optimizer` command. Each subcommand is a module, imported only when it runs."""

from __future__ import annotations

import pkgutil
from typing import Any

import click

from token_optimizer.errors import TokenOptimizerError

COMMANDS = (
    *("replay", "run", "proxy", "mcp", "compress", "retrieve", "config", "stats"),
    *("dashboard", "purge", "migrate", "tokenizers", "dsh"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{cmd_name}:{cmd_name}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TokenOptimizerError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:  # Click ends quietly when the reader has gone.
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="token-optimizer")
def main() -> None:
    """Lower an LLM agent's bill without losing what is cut."""
