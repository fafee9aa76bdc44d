"""The compaction engine: summarise old history at a threshold, and always make a request fit."""

from token_optimizer.plugins.compaction.engine import Engine

__all__ = ["Engine"]
