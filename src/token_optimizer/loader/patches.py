"""Reading a patch file into plain data. Nothing in it is ever run."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from token_optimizer.errors import ConfigError

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000
"""Counted with every alias written out."""
MAX_DEPTH = 32

_TAG = "tag:yaml.org,2002:"
_HOME_PATH = re.compile(r"""\s*dshHomePath\(\s*(?:(['"])([^'"\\]*)\1)?\s*\)\s*""")


class _Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 does, and DSH with it: `profile: off` is a name, not false."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012
    home: Path


def _construct_js(loader: _Loader, node: yaml.ScalarNode) -> str:
    if found := _HOME_PATH.fullmatch(loader.construct_scalar(node)):
        return str(loader.home / (found[2] or ""))
    raise _refusal("of !!js expressions only dshHomePath('x') is understood", node)


_Loader.add_constructor(_TAG + "js", _construct_js)
_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))
for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"(?i:true|false)",
    "int": r"[-+]?\d+(?:_\d+)*",
    "float": r"[-+]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), None)


def read_patch(path: Path, home: Path, only_id: str | None = None) -> list[Any]:
    """The entries of a patch file or, with `only_id`, just those that override that row."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path}: is larger than the limit of {MAX_BYTES} bytes")
        return _entries(data, home, lambda entry: only_id is None or _has_id(entry, only_id))
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except RecursionError:
        raise ConfigError(f"{path}: is nested deeper than the limit of {MAX_DEPTH}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise ConfigError(f"{path}: {line}{cause}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}: is not UTF-8 text: {error.reason}") from None
    except (ValueError, LookupError, AttributeError):  # PyYAML's errors for `!!int x` and the like
        raise ConfigError(f"{path}: holds a value that does not fit its type") from None


def _entries(data: bytes, home: Path, wanted: Callable[[yaml.Node], bool]) -> list[Any]:
    loader = _Loader(data)
    loader.home = home
    root = loader.get_single_node()
    if root is None or root.tag == _TAG + "null":
        return []
    if not isinstance(root, yaml.SequenceNode) or root.tag != _TAG + "seq":
        raise _refusal("a patch is a list, such as `- id: dsh-token-optimizer`", root)
    root.value = list(filter(wanted, root.value))
    _check_shape(root)
    return list(loader.construct_document(root))


def _has_id(entry: yaml.Node, row_id: str) -> bool:
    pairs = entry.value if isinstance(entry, yaml.MappingNode) else ()
    return any((key.value, value.value) == ("id", row_id) for key, value in pairs)


def _check_shape(root: yaml.Node) -> None:
    """Refuse alias bombs and cycles before they are built, and keys that would hide each other."""
    waiting, values = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        children: list[yaml.Node] = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            names: set[str] = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in names:
                    raise _refusal(f"key '{key.value}' is given twice", key)
                names.add(key.value)
        if (values := values + len(children)) > MAX_VALUES:
            raise _refusal(f"has more than the limit of {MAX_VALUES} values, with aliases", root)
        if depth > MAX_DEPTH:
            raise _refusal(f"is nested deeper than the limit of {MAX_DEPTH}", node)
        waiting += [(child, depth + 1) for child in children]


def _refusal(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
