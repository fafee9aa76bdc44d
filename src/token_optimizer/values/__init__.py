"""The plain data that crosses the hooks."""

from token_optimizer.measure.models import Traits
from token_optimizer.measure.prices import Prices, Usage
from token_optimizer.reducers.output import Output, Reducer, Restated
from token_optimizer.values import events
from token_optimizer.values.agent import Agent
from token_optimizer.values.log import Event, Kind, Projection, SessionLog
from token_optimizer.values.messages import Call, Media, Node, Summary, SummaryRequest, Tool
from token_optimizer.values.plans import Edit, Limits, Plan, Step, SummaryOrder
from token_optimizer.values.prompt import Prompt
from token_optimizer.values.results import Artifact, Decision, Kept, Shortened, ToolResult
from token_optimizer.values.stores import Archive, Holding, Log, Record
from token_optimizer.values.surface import Surface, View

__all__ = [
    "Agent",
    "Archive",
    "Artifact",
    "Call",
    "Decision",
    "Edit",
    "Event",
    "Holding",
    "Kept",
    "Kind",
    "Limits",
    "Log",
    "Media",
    "Node",
    "Output",
    "Plan",
    "Prices",
    "Projection",
    "Prompt",
    "Record",
    "Reducer",
    "Restated",
    "SessionLog",
    "Shortened",
    "Step",
    "Summary",
    "SummaryOrder",
    "SummaryRequest",
    "Surface",
    "Tool",
    "ToolResult",
    "Traits",
    "Usage",
    "View",
    "events",
]
