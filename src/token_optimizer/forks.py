"""Callbacks around `os.fork`, which copies locks and connections but not their threads."""

from __future__ import annotations

import os
import threading
from typing import Any
from weakref import WeakSet

_WATCHED: WeakSet[Any] = WeakSet()
_forking: list[Any] = []
_one_at_a_time = threading.RLock()


def watch(owner: object) -> None:
    """At each fork, call `owner`'s `before_fork`, `after_fork` (in the parent) and `in_child`.

    It need not have all of them.
    """
    _WATCHED.add(owner)


def _before() -> None:
    _one_at_a_time.acquire()
    _forking[:] = _WATCHED
    _call("before_fork")


def _after(method: str) -> None:
    _call(method)
    _forking.clear()
    _one_at_a_time.release()


def _call(method: str) -> None:
    for owner in _forking:
        getattr(owner, method, tuple)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after("after_fork"),
        after_in_child=lambda: _after("in_child"),
    )
