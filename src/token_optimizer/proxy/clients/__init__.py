"""How each coding agent is pointed at the proxy and given the MCP server, for one run only.

A client's module has `configure(invocation)`, which returns a `Launch` or raises `Unreachable`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from yarl import URL

from token_optimizer.errors import TokenOptimizerError

SERVER = "spill"
"""The MCP server's name, which clients put before the tool's."""


class Unreachable(TokenOptimizerError):
    """The client cannot be made to use the proxy, so it runs as it would without us."""


@dataclass(frozen=True)
class Invocation:
    program: str
    arguments: Sequence[str]
    environment: Mapping[str, str]
    address: str
    """The proxy's URL."""
    mcp_command: Sequence[str]
    scratch: Path
    """An owner-only folder that lasts as long as the run."""


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    routes: Mapping[str, URL | None]
    """The upstream of each path below the proxy's URL."""
    network: Mapping[str, str]
    """The variables that the client would have taken its outbound proxy and certificates from."""
    silence: str
    """The explanation to print if no request comes through the proxy."""


def flag(arguments: Sequence[str], *names: str) -> Iterator[tuple[slice, str]]:
    """Each use of a flag that takes a value: where it stands, and the value."""
    words = list(takewhile("--".__ne__, arguments))
    for at, word in enumerate(words):
        if word in names and at + 1 < len(words):
            yield slice(at, at + 2), words[at + 1]
        elif word not in names:
            # A short flag's value may follow it directly.
            for name in (n for n in names if word.startswith(n if len(n) == 2 else f"{n}=")):
                yield slice(at, at + 1), word[len(name) :].removeprefix("=")


def last_value(arguments: Sequence[str], *names: str) -> str | None:
    return next((value for _, value in reversed(list(flag(arguments, *names)))), None)


def read_settings(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Read a settings file. Returns no settings if there is no such file."""
    try:
        text = path.read_text("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise Unreachable(f"{path} cannot be read ({type(error).__name__})") from error
    return parsed(text, parse, str(path))


def parsed(text: str, parse: Callable[[str], Any], source: str) -> dict[str, Any]:
    """Parse settings, or raise `Unreachable`.

    Settings that we cannot read may name a gateway, which the proxy must not bypass.
    """
    try:
        if isinstance(settings := parse(text) if text.strip() else {}, dict):
            return settings
    except ValueError as error:
        raise Unreachable(f"the settings in {source} are malformed ({error})") from None
    raise Unreachable(f"the settings in {source} are not a mapping")


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key at every depth. Lists are joined."""
    result: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            value = merged(result[key], value)
        elif isinstance(value, list) and isinstance(result.get(key), list):
            value = result[key] + value
        result[key] = value
    return result


def reaching_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """The `no_proxy` variables that keep a client from reaching us through an outbound proxy."""
    used = {key.lower() for key, value in environment.items() if value}
    if used.isdisjoint(("http_proxy", "https_proxy", "all_proxy")):
        return {}
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    value = exempt if exempt == "*" else f"{exempt},127.0.0.1".lstrip(",")
    return {"no_proxy": value, "NO_PROXY": value}
