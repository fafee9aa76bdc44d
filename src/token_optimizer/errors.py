"""The package's exceptions. Their messages never quote a conversation."""

from __future__ import annotations


class TokenOptimizerError(Exception):
    """Base of every error that this package raises on purpose."""


class ConfigError(TokenOptimizerError):
    """A composition or a setting is wrong, and nothing was mounted."""


class ArchiveError(TokenOptimizerError):
    """Archived text cannot be stored or handed out."""


class InvalidId(ArchiveError):
    """The id is malformed, or too short to name one artifact."""


class Unavailable(ArchiveError):
    """No archived text that the caller may read has this id."""


class LogError(TokenOptimizerError):
    """The session log cannot be read or written."""


class CorruptLog(LogError):
    """The log is damaged, so waiting will not help."""


class CompactionError(TokenOptimizerError):
    """A manual compaction changed nothing.

    `kind` is `unavailable`, `busy`, `summary` or `persistence`.
    """

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
