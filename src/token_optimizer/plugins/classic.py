"""The `classic` profile: a normalised head and tail of medium results, a preview of large ones."""

from __future__ import annotations

from token_optimizer.hookspecs import hookimpl
from token_optimizer.reducers.classic import clip, normalise, preview
from token_optimizer.values.agent import Agent
from token_optimizer.values.results import Shortened, ToolResult


@hookimpl
def result_reduce(agent: Agent, result: ToolResult) -> Shortened | None:
    settings = agent.settings
    if settings["profile"] != "classic":
        return None
    if len(result.text) >= settings["largeResultChars"]:
        return Shortened(preview(result.text, settings["previewChars"]), "preview")
    head, tail = settings["mediumHeadChars"], settings["mediumTailChars"]
    return Shortened(clip(normalise(result.text), head, tail), "head-tail")
