"""The hooks. A plugin takes values and returns a decision or a plan; the host applies it.

The values are defined in `token_optimizer.values`. A name such as `tools/post-execute` is the
matching hook of DeepSeek Harness. A *row* is one plugin's entry in the YAML composition.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from token_optimizer.reducers.output import Reducer
    from token_optimizer.values.agent import Agent
    from token_optimizer.values.log import Event, Projection
    from token_optimizer.values.messages import Node, Tool
    from token_optimizer.values.plans import Limits, Plan, Step
    from token_optimizer.values.results import Artifact, Decision, Kept, Shortened, ToolResult
    from token_optimizer.values.surface import Surface

PROJECT = "token_optimizer"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def session_start(agent: Agent) -> None:
    """A session was created or resumed."""


@hookspec
def session_tools(agent: Agent) -> Sequence[Tool]:
    """Tools to offer the model. Asked once, since a change of tools would break the cache."""


@hookspec
def session_event(agent: Agent, event: Event[Any]) -> None:
    """An event was stored in the session's log."""


@hookspec
def session_projections() -> Sequence[Projection]:
    """Return projections: pure functions that fold a session's events into figures."""


@hookspec(firstresult=True)
def tools_execute(agent: Agent, name: str, arguments: Mapping[str, Any]) -> str | None:
    """Run one of `session_tools` and return the text for the model."""


@hookspec(firstresult=True)
def tools_post_execute(
    agent: Agent | None, result: ToolResult, surface: Surface
) -> Decision | None:
    """`tools/post-execute`: decide what the model is shown of a new tool result.

    Each plugin sees the text as the one before it left it.
    """


@hookspec(firstresult=True)
def tools_ptc_dispatch_log(agent: Agent | None, result: ToolResult) -> Decision | None:
    """`tools/ptc-dispatch-log`: decide the logged copy of a result that a program received."""


@hookspec(firstresult=True)
def result_reduce(agent: Agent, result: ToolResult, surface: Surface) -> Shortened | Kept | None:
    """Shorten a result under your profile, or say why it stays whole. None for other profiles.

    Asked only about results that the result policy may reduce.
    """


@hookspec
def result_reducers() -> Sequence[Reducer]:
    """Content reducers. Those of later rows are tried first."""


@hookspec(firstresult=True)
def agent_limits(agent: Agent) -> Limits | None:
    """Return the limits in force for the agent's model, such as the compaction threshold."""


@hookspec(firstresult=True)
def agent_step(step: Step) -> Plan | None:
    """Edit results that no request has carried yet. Asked until it returns None."""


@hookspec(firstresult=True)
def agent_pressure(step: Step) -> Plan | None:
    """`agent/pre-step`: edit what was already sent. Asked until it returns None."""


@hookspec(firstresult=True)
def agent_overflow(step: Step) -> Plan | None:
    """`agent/request-error`: shrink a request that was too long. Asked until it returns None."""


@hookspec(firstresult=True)
def agent_compact(step: Step) -> Plan | None:
    """Compact because the user asked. Asked until it returns None."""


@hookspec(firstresult=True)
def archive_save(agent: Agent, texts: Sequence[str]) -> list[str] | None:
    """Store all of `texts` durably and return their ids, or raise."""


@hookspec(firstresult=True)
def archive_load(agent: Agent, spill_id: str) -> Artifact | None:
    """Return the archived text with this id or id prefix.

    Raise `ArchiveError` if there is none that the session may read.
    """


@hookspec(firstresult=True)
def archive_originals(agent: Agent, form: str, nodes: Sequence[Node]) -> Sequence[str] | None:
    """Rebuild the texts that were archived when a note of this `form` replaced `nodes`.

    Asked when the archive has lost them, so that they can be stored again.
    """


@hookspec
def spill_store_save(
    owner: Mapping[str, str], source: Mapping[str, str], suggested_name: str, content: str
) -> None:
    """Mirror an archived result to the host's own spill store."""
