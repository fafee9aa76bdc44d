"""Lowers an LLM agent's bill and never loses what it cuts.

Start with `Host.load()`, ask it for a `session`, and pass each request body through
`Session.prepare_request`. Plugin authors start at `token_optimizer.hookspecs`.
"""

from token_optimizer.errors import (
    ArchiveError,
    CompactionError,
    ConfigError,
    LogError,
    TokenOptimizerError,
)
from token_optimizer.hookspecs import hookimpl
from token_optimizer.loader.mounting import mount
from token_optimizer.providers.prefix_audit import audit_prefix, prefix_fingerprint
from token_optimizer.sessions.host import Host
from token_optimizer.sessions.session import Session
from token_optimizer.values import Summary, SummaryRequest, Usage
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import Decision, ToolResult

__all__ = [
    "Agent",
    "ArchiveError",
    "CompactionError",
    "ConfigError",
    "Decision",
    "Host",
    "LogError",
    "Session",
    "Summary",
    "SummaryRequest",
    "TokenOptimizerError",
    "ToolResult",
    "Usage",
    "audit_prefix",
    "hookimpl",
    "mount",
    "prefix_fingerprint",
]
