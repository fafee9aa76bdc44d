"""What a plugin class is given when its constructor takes `context`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from traceback import walk_tb
from typing import Any

import pluggy

from token_optimizer import diagnostics, telemetry
from token_optimizer.errors import ArchiveError, TokenOptimizerError, Unavailable
from token_optimizer.settings import Settings
from token_optimizer.values.agent import Agent
from token_optimizer.values.events import FAILURE, Failure
from token_optimizer.values.results import Artifact


class Context:
    def __init__(self, manager: pluggy.PluginManager, settings: Settings) -> None:
        self.manager = manager
        self.hook = manager.hook
        self.settings = settings
        """The settings of this load. A session's own, frozen ones are in `agent.settings`."""
        self._told: set[tuple[Any, ...]] = set()

    def register(self, plugin: object) -> None:
        """Add further listeners, such as those that a setting turns on."""
        self.manager.register(plugin)

    def ask(self, agent: Agent, hook: str, /, **arguments: Any) -> Any:
        """Call a hook. If a plugin raises, record the failure and return None."""
        try:
            return getattr(self.hook, hook)(**arguments)
        except Exception as error:
            self.fail(agent, hook, error)
            return None

    def ask_each(self, agent: Agent, hook: str, /, **arguments: Any) -> Any:
        """Call a hook that may safely be called again, leaving out each plugin that raises."""
        return self._call_around(agent, hook, arguments, repeats=True)

    def tell(self, agent: Agent, hook: str, /, **arguments: Any) -> None:
        """Call each listener once, whether or not another raises."""
        self._call_around(agent, hook, arguments, repeats=False)

    def _call_around(
        self, agent: Agent, hook: str, arguments: Mapping[str, Any], repeats: bool
    ) -> Any:
        caller, left_out = getattr(self.hook, hook), []
        while True:
            try:
                return caller(**arguments)
            except Exception as error:
                self.fail(agent, hook, error)
                order = caller.get_hookimpls()[::-1]
                if (at := _culprit(order, error)) is None:
                    return None
                left_out += [each.plugin for each in order[at if repeats else 0 : at + 1]]
                caller = self.manager.subset_hook_caller(hook, left_out)

    def archive(self, agent: Agent, text: str) -> str:
        """Store `text` durably and return its id. Raises if it was not stored."""
        return self.archive_all(agent, [text])[0]

    def archive_all(self, agent: Agent, texts: Iterable[str]) -> list[str]:
        """Like `archive` for many texts, and several times quicker than one by one."""
        spills: list[str] | None = self.hook.archive_save(agent=agent, texts=list(texts))
        if spills is None:
            raise ArchiveError("no archive is mounted")
        return spills

    def load(self, agent: Agent, spill: str) -> Artifact:
        """The archived text with this id or id prefix. Raises `ArchiveError`."""
        artifact: Artifact | None = self.hook.archive_load(agent=agent, spill_id=spill)
        if artifact is None:
            raise Unavailable("no archive is mounted")
        return artifact

    def text_of(self, agent: Agent, spill: str) -> str | None:
        """Like `load`, but return the text, or None after recording the failure."""
        try:
            return self.load(agent, spill).text
        except Exception as error:
            self.fail(agent, "archive_load", error)
            return None

    def warn_once(self, message: str, about: object = None, **fields: Any) -> None:
        """Log a warning, once for each host. `about` says which warnings count as the same."""
        told = (message, about) if about else (message, *fields.values())
        if told not in self._told:
            self._told.add(told)
            diagnostics.warn(message, **fields)

    def fail(self, agent: Agent, operation: str, error: Exception) -> None:
        """Record a failure that does not stop the agent, and warn the user once."""
        cause = diagnostics.describe(error)
        failure = Failure(operation=operation, errorName=type(error).__name__, errorMessage=cause)
        agent.log.record(FAILURE, failure)
        telemetry.failure(agent, operation, failure["errorName"])
        # One full disk fails many steps.
        about = cause if isinstance(error, OSError | TokenOptimizerError) else None
        self.warn_once("carrying on without a step that failed", about, step=operation, cause=cause)


def _culprit(order: Sequence[pluggy.HookImpl], error: Exception) -> int | None:
    """The index of the implementation that raised. Two rows may be instances of one class."""
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        for at, each in enumerate(order):
            owner = getattr(each.function, "__self__", None)
            is_own = owner is None or any(owner is value for value in frame.f_locals.values())
            if getattr(each.function, "__code__", None) is frame.f_code and is_own:
                return at
    return None
