"""Which log and which archives a composition has."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from token_optimizer.errors import ConfigError
from token_optimizer.loader.context import Context
from token_optimizer.stores.archive import FileArchive
from token_optimizer.stores.sqlite import SqliteLog
from token_optimizer.values import Archive, Log

if TYPE_CHECKING:
    from token_optimizer.stores.postgres import Database

_DATABASES: WeakKeyDictionary[Context, Database] = WeakKeyDictionary()


class DefaultLog:
    """The row `session-log`: PostgreSQL if `store` names it, else SQLite in the home."""

    provides = "sessionLog"

    def __init__(self, context: Context) -> None:
        self.store: Log = SqliteLog(context.settings.home)
        if database := _database(context):
            self.store = database.log


def default_archive(context: Context) -> Archive:
    database = _database(context)
    return database.archive if database else FileArchive(context.settings)


def log_of(context: Context) -> Log | None:
    for name, plugin in context.manager.list_name_plugin():
        if getattr(plugin, "provides", None) == "sessionLog":
            if not isinstance(store := getattr(plugin, "store", plugin), Log):
                need = "its `store` must have the methods of `token_optimizer.values.Log`"
                raise ConfigError(f"row '{name}' provides `sessionLog`, so {need}")
            return store
    return None


def archives_of(context: Context) -> dict[str, Archive | None]:
    """The archives by row id, in the order in which they are asked.

    The value is None for a plugin that only saves and loads, and has no `Archive` as its `store`.
    """
    plugins = reversed(context.hook.archive_save.get_hookimpls())
    stores = {each.plugin_name: getattr(each.plugin, "store", None) for each in plugins}
    return {name: store if isinstance(store, Archive) else None for name, store in stores.items()}


def open_database(url: str) -> Database:
    try:
        from token_optimizer.stores.postgres import Database
    except ImportError as error:
        advice = "install it with: pip install 'token-optimizer[postgres]'"
        raise ConfigError(f"a PostgreSQL store needs psycopg; {advice}") from error
    return Database(url)


def _database(context: Context) -> Database | None:
    """The one database of the log and the archive, so that a request writes both at once."""
    if (url := context.settings.store_url) and context not in _DATABASES:
        _DATABASES[context] = open_database(url)
    return _DATABASES.get(context)
