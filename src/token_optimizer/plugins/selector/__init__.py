"""The selector's seven profiles: Fresh, Aggregate, Native, History and TailTrim."""

from token_optimizer.plugins.selector.plugin import Selector

__all__ = ["Selector"]
