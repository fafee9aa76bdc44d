"""Ageing for `lean`: old calls and results give way to placeholders, in batches that pay."""

from token_optimizer.plugins.ageing.ageing import Ageing

__all__ = ["Ageing"]
