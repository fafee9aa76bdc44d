"""The row `dsh-token-optimizer`, which holds every setting."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from fnmatch import translate
from functools import lru_cache
from pathlib import Path
from typing import Any

from token_optimizer.settings import store
from token_optimizer.settings.keys import KEYS, LIVE, complete, validate

__all__ = ["ROW", "SWITCHED_OFF", "Settings", "validate"]

ROW = "dsh-token-optimizer"
provides = "settings"
SWITCHED_OFF = {"keepTools": ["*"], "compaction": False}
"""The settings under which nothing more is cut."""


class Settings(Mapping[str, Any]):
    """Every key of docs/configuration.md, with its value or its default."""

    def __init__(self, values: Mapping[str, Any], home: Path, store_url: str | None = None) -> None:
        self._values = values
        self.home = home
        self.store_url = store_url
        """The store's URL with its password, which the value of `store` lacks."""

    @classmethod
    def of(cls, config: Mapping[str, Any], home: Path) -> Settings:
        """The settings that a validated `config` gives."""
        url = config.get("store") or store.from_environment()
        return cls(complete(config, home) | {"store": url and store.shown(url)}, home, url)

    @property
    def place(self) -> str:
        """Where the sessions are stored, as a user may be shown it: the database, or the home."""
        return str(self["store"] or self.home)

    def frozen(self) -> dict[str, Any]:
        """The settings that a session keeps from its start.

        An `archiveRoot` inside the home is made relative, so that it moves with the home.
        """
        values = {key: value for key, value in self.items() if key not in LIVE}
        if (root := Path(values["archiveRoot"])).is_relative_to(self.home):
            values["archiveRoot"] = root.relative_to(self.home).as_posix()
        return values

    def resumed(self, frozen: Mapping[str, Any]) -> Settings:
        """These settings, as a session that froze `frozen` sees them."""
        values = {**self, **frozen}
        return Settings(values | {"archiveRoot": str(self.home / values["archiveRoot"])}, self.home)

    def keeps(self, tool: str) -> bool:
        """Whether `keepTools` protects this tool's results."""
        return _any_of(*self["keepTools"]).match(tool) is not None

    def for_tool(self, tool: str) -> dict[str, Any]:
        """What `tools` says about this tool."""
        given = self._matching("tools", tool) if self["tools"] and self.is_active("tools") else {}
        return {"reduce": True, "age": True, "budgetTokens": None, **given}

    def for_model(self, model: str | None) -> dict[str, Any]:
        """The entries of the table of models that `models` overrides for this one."""
        return self._matching("models", model or "")

    def _matching(self, key: str, name: str) -> dict[str, Any]:
        """Merge the entries of setting `key` whose pattern matches `name`. Later ones win."""
        matching = (keys for pattern, keys in self[key].items() if _any_of(pattern).match(name))
        return {key: value for keys in matching for key, value in keys.items()}

    def marker_mode(self, chars: int) -> str:
        """The `mode` that the marker gives for an original of this size."""
        return "large" if chars >= self["largeResultChars"] else "medium"

    def is_active(self, key: str) -> bool:
        """Whether the chosen profile uses `key`."""
        return self["profile"] in KEYS[key].profiles

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@lru_cache(maxsize=256)
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)", re.IGNORECASE)
