"""The selector: seven profiles, built from five stages.

The stages are Fresh, Aggregate, Native, History and TailTrim.
"""

from token_optimizer.plugins.selector.plugin import Selector

__all__ = ["Selector"]
