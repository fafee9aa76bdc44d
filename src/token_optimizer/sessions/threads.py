"""Async support: the sync code runs on a thread, and awaits things on the caller's event loop."""

from __future__ import annotations

import contextvars
import inspect
import os
import sys
from collections.abc import Awaitable, Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from token_optimizer.errors import TokenOptimizerError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")
_submit: contextvars.ContextVar[Callable[[Awaitable[Any]], Future[Any]]]
_submit = contextvars.ContextVar("submit")


class Cancelled(BaseException):
    """The caller stopped waiting for a summary. It is no failure, so no plugin should catch it."""


async def run(function: Callable[..., T], *arguments: Any) -> T:
    import asyncio

    loop = asyncio.get_running_loop()
    lent: list[asyncio.Future[Any]] = []  # Only the loop touches it, so none is missed.
    waiting = True

    async def while_waited_for(awaitable: Awaitable[Any]) -> Any:
        lent.append(task := asyncio.ensure_future(awaitable))
        if not waiting:
            task.cancel()
        return await task

    def submit(awaitable: Awaitable[Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(while_waited_for(awaitable), loop)

    context = contextvars.copy_context()
    context.run(_submit.set, submit)
    try:
        return await loop.run_in_executor(_executor(), context.run, function, *arguments)
    finally:
        waiting = False
        for future in lent:
            future.cancel()


def resolve(value: Any) -> Any:
    """`value`, awaited on the caller's loop if it is awaitable."""
    if not inspect.isawaitable(value):
        return value
    if (submit := _submit.get(None)) is None:
        if inspect.iscoroutine(value):
            value.close()
        raise TokenOptimizerError("an async `summarize` needs `aprepare`, not `prepare`")
    from concurrent.futures import CancelledError

    try:
        return submit(value).result()
    except CancelledError:
        raise Cancelled from None


@cache
def _executor() -> Executor:
    """The thread pool. It is unbounded, so threads that await summaries cannot starve the rest."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(sys.maxsize, "token-optimizer")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)
