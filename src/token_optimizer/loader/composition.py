"""The composition: a list of rows, and the layers of patches that build it.

A *row* names one plugin and its configuration. A *patch* is a YAML list that inserts or overrides
rows. A *service*, such as `archive`, is a job that only one row may provide.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from schema import Or

from token_optimizer import settings
from token_optimizer.errors import ConfigError
from token_optimizer.hookspecs import PROJECT
from token_optimizer.loader.patches import read_patch
from token_optimizer.settings import rules
from token_optimizer.settings.rules import BadKey, Rule

Patch = str | os.PathLike[str] | Sequence[Mapping[str, Any]]
"""A patch file, or its entries."""
GROUP = "cordis:group"

_ROW_KEYS = {
    "id": rules.name,
    "name": rules.name,
    "config": Rule("a mapping, or for a group a list of rows", Or(dict, list, None)).check,
    "disabled": rules.boolean,
    "group": rules.boolean,
    "isolate": Rule("a mapping of service names to true or false", Or({}, {str: bool})).check,
    "inject": rules.list_of(rules.name),
    "withholdOnError": rules.boolean,
}
_PATCH_KEYS = {**_ROW_KEYS, "insert": Rule("a list of rows", list).check}


@dataclass
class Row:
    id: str
    name: str
    config: dict[str, Any] = field(default_factory=dict)
    disabled: bool = False
    group: bool = False
    isolate: dict[str, bool] = field(default_factory=dict)
    inject: list[str] = field(default_factory=list)
    """Services that must have a provider."""
    withholdOnError: bool | None = None
    """Whether a result that the plugin fails on is withheld. None leaves it to the plugin."""
    rows: list[Row] = field(default_factory=list)
    """A group's members."""
    sources: dict[str, str] = field(default_factory=dict)
    """For each key above, the layer that last set it."""

    def source(self, key: str) -> str:
        return self.sources.get(key, self.sources["name"])


def find_home(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("TOKEN_OPTIMIZER_HOME") or os.environ.get("DSH_HOME")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_data_dir("token-optimizer", appauthor=False)
    return Path(chosen).expanduser().absolute()


def shipped(name: str) -> Path:
    """A file that the wheel ships beside the code, by its path in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).exists() else package.parent.parent / name


def compose(patches: Iterable[Patch], home: Path) -> list[Row]:
    """Apply every layer in order: the bundled rows, entry points, the home's patch, `patches`."""
    if isinstance(patches, str | os.PathLike):
        raise ConfigError("`patches` is a list of patch files; put this one in a list")
    rows: list[Row] = []
    for source, entries in _layers(patches, home):
        for entry in entries:
            _apply(rows, entry, source)
    return rows


def walk(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield row
        yield from walk(row.rows)


@contextmanager
def blame(source: str, row_id: object) -> Iterator[None]:
    """Add the file and the row to the message of a bad key."""
    try:
        yield
    except BadKey as error:
        row = f"row '{row_id}': " if row_id else ""
        raise ConfigError(f"{source}: {row}{error}") from None


def _layers(patches: Iterable[Patch], home: Path) -> Iterator[tuple[str, Sequence[Any]]]:
    yield "cordis.yml", [{"insert": read_patch(shipped("cordis.yml"), home)}]
    yield "cordis.patch.yml", read_patch(shipped("cordis.patch.yml"), home)
    for point in sorted(entry_points(group=PROJECT)):
        yield f"entry point {point.name}", [{"insert": [{"id": point.name, "name": point.value}]}]
    if os.path.isfile(own := home / "cordis.patch.yml"):  # noqa: PTH113 - false if unreadable
        # In DSH's home the file is DSH's too, and its other rows are not ours to judge.
        dsh_home = os.environ.get("DSH_HOME")
        shared = bool(dsh_home) and Path(str(dsh_home)).expanduser().absolute() == home
        yield str(own), read_patch(own, home, only_id=settings.ROW if shared else None)
    for number, patch in enumerate(patches, 1):
        if isinstance(patch, str | os.PathLike):
            yield str(patch), read_patch(Path(patch), home)
        elif isinstance(patch, Sequence):
            yield f"patch {number}", patch
        else:
            raise ConfigError(f"patch {number}: is a file, or a list of entries")


def _checked(entry: Any, checks: Mapping[str, rules.Check], source: str) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise ConfigError(f"{source}: each entry is a mapping with `id` or `insert`")
    with blame(source, entry.get("id")):
        return rules.check_keys(entry, checks, () if "insert" in entry else ["id"])


def _apply(rows: list[Row], entry: Any, source: str) -> None:
    changes = _checked(entry, _PATCH_KEYS, source)
    inserted, into = changes.pop("insert", None), rows
    with blame(source, changes.get("id")):
        if "id" in changes:
            known = {row.id: row for row in walk(rows)}
            if (row := known.get(changes["id"])) is None:
                raise BadKey("id", f"names no row{rules.nearest(changes['id'], known)}")
            if changes.pop("name", row.name) not in (row.name, row.id):
                raise BadKey("name", f"is a check in an override, and this row's is '{row.name}'")
            if inserted is not None and not row.group:
                raise BadKey("insert", "needs a group, and this row is not one")
            _override(rows, row, changes, source)
            into = row.rows
        elif changes:
            raise BadKey("id", "is missing")
    for each in inserted or ():
        _insert(rows, into, each, source)


def _insert(rows: list[Row], into: list[Row], entry: Any, source: str) -> None:
    given = _checked(entry, _ROW_KEYS, source)
    with blame(source, given["id"]):
        if "name" not in given:
            raise BadKey("name", "is missing")
        row = next((row for row in walk(rows) if row.id == given["id"]), None)
        if row is None:
            into.append(row := Row(given["id"], given["name"], group=given["name"] == GROUP))
        elif row.name != given["name"]:
            raise BadKey("id", f"is already taken by '{row.name}' in {row.source('name')}")
        _override(rows, row, given, source)


def _override(rows: list[Row], row: Row, changes: dict[str, Any], source: str) -> None:
    if changes.get("group", row.group) != row.group or ("isolate" in changes and not row.group):
        raise BadKey("name", f"is '{GROUP}' for a group, and only for a group")
    for key, value in changes.items():
        row.sources[key] = source
        if key != "config":
            setattr(row, key, value)
        elif value and isinstance(value, list) != row.group:
            raise BadKey("config", "must be a list of rows" if row.group else "must be a mapping")
        elif row.group:
            row.rows = []
            for each in value or ():
                _insert(rows, row.rows, each, source)
        else:
            row.config = dict(value or {})
