"""The selector's profiles."""


class Selector:
    """Fresh, Aggregate, Native, History and TailTrim."""
