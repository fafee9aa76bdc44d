"""Claude Code. Its settings beat the environment, so ours go in with `--settings`."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from token_optimizer.proxy import clients
from token_optimizer.proxy.clients import SERVER, Invocation, Launch, Unreachable
from token_optimizer.proxy.upstream import ANTHROPIC, base_url

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS")
_ON_AT_ANTHROPIC = {
    "ENABLE_TOOL_SEARCH": "true",
    "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1",
}
"""Features that Claude Code turns off when its base URL is not Anthropic's."""
_ROUTING = ("_BASE_URL", "_PROXY", "_CERTS", "_CERT", "_CERT_FILE", "_CERTIFICATE")
MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


def configure(run: Invocation) -> Launch:
    arguments, given = list(run.arguments), _given_settings(run.arguments)
    if not {"--bg", "--background"}.isdisjoint(arguments):
        raise Unreachable("a background session would outlive the proxy")
    for place, _ in reversed(list(clients.flag(arguments, "--settings"))):
        del arguments[place]
    variables = _variables(run, given)
    for cloud in (f"CLAUDE_CODE_USE_{name}" for name in _CLOUDS):
        if variables.get(cloud, "").lower() in ("1", "true", "yes", "on"):
            raise Unreachable(f"{cloud} is set, and the proxy does not speak that cloud's API")
    upstream = base_url(variables.get(_BASE_URL) or str(ANTHROPIC))
    kept = _ON_AT_ANTHROPIC if upstream.host == ANTHROPIC.host else {}
    ours = {key: value for key, value in kept.items() if key not in variables}
    ours |= {_BASE_URL: run.address, "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
    ours |= clients.reaching_loopback(variables)
    settings = {"env": ours, "permissions": {"allow": [f"mcp__{SERVER}"]}}
    # In a file, since the user's settings may hold a key, and anyone can read a command line.
    (path := run.scratch / "settings.json").write_text(json.dumps(clients.merged(given, settings)))
    server = {"command": run.mcp_command[0], "args": run.mcp_command[1:]}
    servers = json.dumps({"mcpServers": {SERVER: server}})
    return Launch(
        [f"--settings={path}", f"--mcp-config={servers}", *arguments],
        {**run.environment, **ours},
        {"": upstream},
        variables,
        "Claude Code ended before it asked the model anything",
    )


def _given_settings(arguments: Sequence[str]) -> dict[str, Any]:
    """The settings that the user passed with `--settings`. Only the last use counts."""
    given = clients.last_value(arguments, "--settings") or "{}"
    if given.lstrip().startswith("{"):
        return clients.parsed(given, json.loads, "--settings")
    if not Path(given).is_file():
        raise Unreachable("--settings names no file")
    return clients.read_settings(Path(given), json.loads)


def _variables(run: Invocation, given: Mapping[str, Any]) -> dict[str, str]:
    """The environment as the client sees it, with each layer of its settings on top."""
    own = run.environment.get("CLAUDE_CONFIG_DIR")
    state = _read(Path(own or Path.home()) / ".claude.json")
    files = {
        "user": Path(own or Path.home() / ".claude") / "settings.json",
        "project": Path.cwd() / ".claude/settings.json",
        "local": Path.cwd() / ".claude/settings.local.json",
    }
    sources = clients.last_value(run.arguments, "--setting-sources")
    chosen = files if sources is None else [name.strip() for name in sources.split(",")]
    layers = {name: _env(_read(path)) for name, path in files.items() if name in chosen}
    # A folder that the user has not yet trusted must not choose where the key is sent.
    named = [key for name in layers if files[name] != files["user"] for key in layers[name]]
    routing = next((key for key in named if key.upper().endswith(_ROUTING)), None)
    if routing and not _is_trusted(state, run.arguments):
        raise Unreachable(f"this folder's settings set {routing}; trust the folder, then run again")
    policies = [
        MANAGED / "managed-settings.json",
        *sorted(MANAGED.glob("managed-settings.d/*.json")),
    ]
    if _BASE_URL in (managed := clients.merged(*(_env(_read(path)) for path in policies))):
        raise Unreachable(f"your organisation's managed settings set {_BASE_URL}")
    return clients.merged(run.environment, _env(state), *layers.values(), _env(given), managed)


def _is_trusted(state: Mapping[str, Any], arguments: Sequence[str]) -> bool:
    """Whether Claude Code trusts the current folder. With `--print` it trusts any."""
    projects, here = state.get("projects") or {}, Path.cwd()
    folders = (projects.get(str(folder)) or {} for folder in (here, *here.parents))
    is_print = not {"-p", "--print"}.isdisjoint(arguments)
    return is_print or any(folder.get("hasTrustDialogAccepted") for folder in folders)


def _read(path: Path) -> dict[str, Any]:
    return clients.read_settings(path, json.loads)


def _env(settings: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in (settings.get("env") or {}).items()}
