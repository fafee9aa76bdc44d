"""Ageing for `lean`: placeholders replace old calls and results, in batches that save money."""

from token_optimizer.plugins.ageing.ageing import Ageing

__all__ = ["Ageing"]
