"""Codex. Everything goes in with `-c`, which beats its configuration files."""

from __future__ import annotations

import json
import tomllib
from functools import reduce
from pathlib import Path
from typing import Any

from token_optimizer.proxy import clients
from token_optimizer.proxy.clients import SERVER, Invocation, Launch, Unreachable
from token_optimizer.proxy.upstream import base_url
from token_optimizer.settings import store

SYSTEM = Path("/etc/codex")


def configure(run: Invocation) -> Launch:
    if not {"--oss", "--remote", "--cloud"}.isdisjoint(run.arguments):
        raise Unreachable("with --oss, --remote or --cloud, Codex takes no base URL")
    config = _config(run)
    provider = config.get("model_provider", "openai")
    if provider == "openai":
        key, own = "openai_base_url", config.get("openai_base_url")
    elif provider in config.get("model_providers", {}) and not provider.startswith("amazon"):
        key = f"model_providers.{provider}.base_url"
        own = config["model_providers"][provider].get("base_url")
    else:
        raise Unreachable(f"Codex takes no base URL for its provider {provider!r}")
    server = {
        "command": run.mcp_command[0],
        "args": run.mcp_command[1:],
        "env_vars": [store.VARIABLE],
        "default_tools_approval_mode": "approve",
        "omit_tools_from": ["deferred", "code_mode"],
        "required": True,  # Else the first request lacks the tool, and the second misses the cache.
    }
    settings: dict[str, Any] = {f"mcp_servers.{SERVER}.{k}": v for k, v in server.items()}
    settings[key] = f"{run.address}/v1"
    ours = [f"--config={k}={json.dumps(v, ensure_ascii=False)}" for k, v in settings.items()]
    # `-c` flags after a subcommand replace those before it, so ours follow the user's last.
    after = max(
        (place.stop for place, _ in clients.flag(run.arguments, "-c", "--config")), default=0
    )
    return Launch(
        [*run.arguments[:after], *ours, *run.arguments[after:]],
        {**run.environment, **clients.reaching_loopback(run.environment)},
        {"/v1": base_url(own)} if own else {"": None},
        run.environment,
        "Codex ended before it asked the model anything, or a managed setting names its provider",
    )


def _config(run: Invocation) -> dict[str, Any]:
    """Codex's merged configuration, less the project's file, which cannot choose the provider."""
    home = Path(run.environment.get("CODEX_HOME") or Path.home() / ".codex")
    files = [SYSTEM / "config.toml"]
    files += [home / "config.toml"] * ("--ignore-user-config" not in run.arguments)
    if profile := clients.last_value(run.arguments, "-p", "--profile"):
        files.append(home / f"{profile}.config.toml")
    layers = [clients.read_settings(path, tomllib.loads) for path in files]
    given = (_override(text) for _, text in clients.flag(run.arguments, "-c", "--config"))
    return clients.merged(*layers, *given)


def _override(text: str) -> dict[str, Any]:
    """Parse one `-c key=value` into nested dictionaries. A value that is not TOML is a string."""
    path, _, written = (part.strip() for part in text.partition("="))
    try:
        value = tomllib.loads(f"value = {written}")["value"]
    except ValueError:
        value = written.strip("\"'")
    nested: dict[str, Any] = reduce(lambda inner, key: {key: inner}, path.split(".")[::-1], value)
    return nested
