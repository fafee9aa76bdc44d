"""Audit records."""


class Audit:
    """Writes a record for each event."""
