"""Log lines. They go to the standard `token_optimizer` logger and hold no content."""

from __future__ import annotations

import logging
import os
from typing import Any

from token_optimizer.errors import TokenOptimizerError

LOGGER = logging.getLogger("token_optimizer")


def describe(error: BaseException) -> str:
    """Describe an error for the log.

    The text of an exception that is not ours may quote content, so only its type is given.
    """
    if isinstance(error, TokenOptimizerError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        return f"{type(error).__name__}: {os.strerror(error.errno)}"
    return type(error).__name__


def warn(message: str, **fields: Any) -> None:
    import structlog

    # A model's or a session's name may come from a file, so escape its control characters.
    fields = {key: each if str(each).isprintable() else ascii(each) for key, each in fields.items()}
    renderer = structlog.processors.LogfmtRenderer(key_order=["event"])
    structlog.wrap_logger(
        LOGGER, processors=[renderer], wrapper_class=structlog.stdlib.BoundLogger
    ).warning(f"token-optimizer: {message}", **fields)
