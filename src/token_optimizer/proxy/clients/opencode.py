"""OpenCode. It is asked for its own providers, and each gets a path on the proxy."""

from __future__ import annotations

import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import json5
from yarl import URL

from token_optimizer.proxy import clients
from token_optimizer.proxy.clients import SERVER, Invocation, Launch, Unreachable
from token_optimizer.proxy.upstream import ANTHROPIC, OPENAI, base_url

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_PACKAGES = {
    "@ai-sdk/anthropic": ("ANTHROPIC_BASE_URL", f"{ANTHROPIC}/v1"),
    "@ai-sdk/openai": ("OPENAI_BASE_URL", f"{OPENAI}/v1"),
    "@ai-sdk/openai-compatible": ("", ""),
    "@openrouter/ai-sdk-provider": ("", ""),
}
"""The SDK packages whose API the proxy speaks, with their base URL's variable and default."""
_ANSWER_SECONDS = 60


def configure(run: Invocation) -> Launch:
    if "attach" in run.arguments[:1] or clients.last_value(run.arguments, "--attach"):
        raise Unreachable("the OpenCode server that it attaches to makes the requests")
    given = clients.parsed(run.environment.get(_CONTENT, ""), json5.loads, _CONTENT)
    # One after the other: two that start together fail on its database.
    resolved = clients.parsed(_ask(run, "debug config"), json.loads, "`opencode debug config`")
    models = _ask(run, "models --verbose")
    upstreams = dict(_upstreams(resolved, models, run.environment))
    paths = {name: f"/{number}" for number, name in enumerate(upstreams)}
    ours = {
        "provider": {name: {"options": {"baseURL": run.address + paths[name]}} for name in paths},
        "mcp": {SERVER: {"type": "local", "command": run.mcp_command, "enabled": True}},
    }
    # The last rule that matches decides, and one word stands for a rule about every tool.
    rules = given.pop("permission", {})
    rules = {"*": rules} if isinstance(rules, str) else rules
    given.get("mcp", {}).pop(SERVER, None)
    content = clients.merged(given, ours, {"permission": rules | {f"{SERVER}_*": "allow"}})
    added = {_CONTENT: json.dumps(content), **clients.reaching_loopback(run.environment)}
    return Launch(
        run.arguments,
        {**run.environment, **added},
        {paths[name]: upstream for name, upstream in upstreams.items()},
        run.environment,
        "OpenCode asked no model of the providers that the proxy serves "
        f"({', '.join(upstreams) or 'none'}), or used a subscription's own address",
    )


def _ask(run: Invocation, command: str) -> str:
    """Run an OpenCode command, and return its output.

    It runs in the folder that OpenCode will work in, as a project may have settings of its own.
    """
    named = [clients.last_value(run.arguments, "--dir"), *run.arguments[:1]]
    folder = next((each for each in named if each and _is_folder(each)), None)
    try:
        # Through a file, as it may exit before a pipe has taken all of its output.
        with (run.scratch / command.split()[0]).open("w+", encoding="utf-8") as output:
            subprocess.run(
                [
                    run.program,
                    *command.split(),
                    *(each for each in run.arguments if each == "--pure"),
                ],
                env=run.environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                timeout=_ANSWER_SECONDS,
                check=True,
            )
            output.seek(0)
            return output.read()
    except subprocess.SubprocessError:
        raise Unreachable(f"`opencode {command}` failed") from None


def _is_folder(argument: str) -> bool:
    return argument not in ("run", "serve", "web") and Path(argument).is_dir()


def _upstreams(
    config: Mapping[str, Any], listing: str, environment: Mapping[str, str]
) -> Iterator[tuple[str, URL]]:
    """Yield each provider that can be proxied, with its upstream URL.

    One base URL stands for all of a provider's models, so they must agree on theirs.
    """
    found = defaultdict[str, set[str | None]](set)
    for start in re.finditer(r"^\{$", listing, re.MULTILINE):
        model = json.JSONDecoder().raw_decode(listing, start.start())[0]
        name, api = model["providerID"], model["api"]
        own = config.get("provider", {}).get(name, {}).get("options", {}).get("baseURL")
        variable, default = _PACKAGES.get(api["npm"], ("", ""))
        url = own or api["url"] or environment.get(variable) or default
        url = re.sub(r"\$\{(\w+)}", lambda match: environment.get(match[1], match[0]), url)
        found[name].add(url if api["npm"] in _PACKAGES and "${" not in url else None)
    for name, (url, *others) in found.items():
        if url and not others:
            yield name, base_url(url)
