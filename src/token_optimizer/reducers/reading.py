"""Tell reading from running."""

from __future__ import annotations

from token_optimizer.reducers.output import Output


def is_read(output: Output) -> bool:
    """Whether this is source, a diff of source, a document or prose that the agent asked for."""
    return output.tool.lower() in {"read", "view"} or output.command.startswith(("cat ", "sed "))
