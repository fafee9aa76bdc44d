"""Turning composed rows into registered plugins: all of them, or none."""

from __future__ import annotations

import inspect
import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pluggy

from token_optimizer import hookspecs, settings
from token_optimizer.errors import ConfigError
from token_optimizer.loader import waterfall
from token_optimizer.loader.composition import Patch, Row, blame, compose, find_home
from token_optimizer.loader.context import Context
from token_optimizer.settings import Settings
from token_optimizer.settings.rules import BadKey, nearest


def mount(
    patches: Iterable[Patch] = (),
    manager: pluggy.PluginManager | None = None,
    home: str | os.PathLike[str] | None = None,
) -> Context:
    """Mount the composed plugins, on a manager of your own or on a new one."""
    folder = find_home(home)
    return mount_rows(compose(patches, folder), folder, manager)


def mount_rows(
    rows: list[Row], home: Path, manager: pluggy.PluginManager | None = None, without: str = ""
) -> Context:
    """Register the rows' plugins, except any that provides the service `without`."""
    manager = manager or pluggy.PluginManager(hookspecs.PROJECT)
    if manager.project_name != hookspecs.PROJECT:
        raise ConfigError(f"the plugin manager's project name must be '{hookspecs.PROJECT}'")
    plugins = [p for p in _resolve(rows, {}, {}) if getattr(p[1], "provides", None) != without]
    row = next(row for row in rows if row.id == settings.ROW)
    with blame(row.source("config"), row.id):
        config = settings.validate(row.config)
    # Nothing is cut that the model could not get back.
    retrievable = any(getattr(each, "provides", None) == "retrieval" for _, each in plugins)
    config |= settings.SWITCHED_OFF if row.disabled or not retrievable else {}
    context = Context(manager, Settings.of(config, home))

    if getattr(getattr(manager.hook, "tools_post_execute", None), "spec", None) is None:
        manager.add_hookspecs(hookspecs)
    before = manager.get_plugins()
    try:
        for row, plugin in plugins:
            if plugin is not settings:
                _start(context, row, plugin)
        withholding = {row.id for row, plugin in plugins if _withholds(context, row, plugin)}
        manager.register(waterfall.Waterfall(context, withholding))
    except BaseException:
        for added in manager.get_plugins() - before:
            manager.unregister(added)
        raise
    return context


def _resolve(
    rows: list[Row], root: dict[str, Row], private: Mapping[str, dict[str, Row]]
) -> Iterator[tuple[Row, Any]]:
    """Yield each enabled row with its plugin, checking that a service has one provider.

    `private` holds the providers of the services that a group isolates, and `root` all the others.
    """
    enabled = [row for row in rows if not row.disabled]
    for row in enabled:
        if row.group:
            isolated: dict[str, dict[str, Row]] = {
                service: {} for service, alone in row.isolate.items() if alone
            }
            yield from _resolve(row.rows, root, {**private, **isolated})
            continue
        with blame(row.source("name"), row.id):
            plugin = _import(row.name)
            service = getattr(plugin, "provides", None)
            if service and (first := private.get(service, root).setdefault(service, row)) != row:
                raise BadKey(
                    "name",
                    f"is a second provider of the service '{service}'; "
                    f"disable row '{first.id}', or isolate this one in a group",
                )
        yield row, plugin
    for row in enabled:
        with blame(row.source("inject"), row.id):
            for service in row.inject:
                if service not in private.get(service, root):
                    raise BadKey("inject", f"needs the service '{service}', which no row provides")


def _withholds(context: Context, row: Row, plugin: Any) -> bool:
    declared = getattr(plugin, "withhold_on_error", False)
    if not (declared if row.withholdOnError is None else row.withholdOnError):
        return False
    hooks = (getattr(context.hook, name).get_hookimpls() for name in waterfall.HOOKS)
    own = [each for some in hooks for each in some if each.plugin_name == row.id]
    with blame(row.source("withholdOnError"), row.id):
        if not own or any(each.wrapper or each.hookwrapper for each in own):
            raise BadKey("withholdOnError", "needs a `tools_post_execute` that is not a wrapper")
    return True


def _import(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise BadKey("name", f"cannot be imported: {type(error).__name__}: {error}") from error


def _start(context: Context, row: Row, plugin: Any) -> None:
    """Register a module or an object, or build a class with the context and config it asks for."""
    wanted = inspect.signature(plugin).parameters if isinstance(plugin, type) else {}
    with blame(row.source("config"), row.id):
        if row.config and "config" not in wanted:
            hint = f"this row has no settings; they belong on row '{settings.ROW}'"
            raise BadKey(str(next(iter(row.config))), f"is unknown: {hint}")
        try:
            if isinstance(plugin, type):
                offered = {"context": context, "config": row.config}
                plugin = plugin(**{name: offered[name] for name in offered if name in wanted})
            context.manager.register(plugin, row.id)
        except ConfigError:
            raise
        except Exception as error:
            raise BadKey("name", f"failed to start: {type(error).__name__}: {error}") from error
        for hook in context.manager.get_hookcallers(plugin) or ():
            ours = (impl for impl in hook.get_hookimpls() if impl.plugin is plugin)
            if not hook.has_spec() and not all(impl.optionalhook for impl in ours):
                hint = nearest(hook.name, vars(hookspecs))
                raise BadKey("name", f"implements '{hook.name}', which is not a hook{hint}")
