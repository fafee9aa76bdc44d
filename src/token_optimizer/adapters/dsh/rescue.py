"""Letting the model retrieve what DSH's own pruner and summaries cut.

They keep the original only in DSH's log, out of the model's reach. It is archived from there, and
what replaced it is given the id.
"""

from __future__ import annotations

from collections.abc import Callable

from token_optimizer.adapters.dsh import messages
from token_optimizer.adapters.dsh.channel import Json
from token_optimizer.reducers.marker import mark
from token_optimizer.values.messages import Node

_NOTICE = (
    "The messages that this checkpoint replaces can be searched with "
    'retrieve_spill(spillId="{spill}", query=...).'
)


def named(cut: Json, archive: Callable[[str], str]) -> Json:
    """The rewrite for `cut`, which holds the message `shown` and its `originals`."""
    seq, (shown,) = cut["shown"]["seq"], messages.read(cut["shown"])
    originals = [node for message in cut["originals"] for node in messages.read(message)]
    if shown.role == "tool":
        whole = originals[0].text
        return {"seq": seq, "text": min(whole, mark(shown.text, archive(whole)), key=len)}
    notice = _NOTICE.format(spill=archive("\n\n".join(map(_transcript, originals))))
    return {"start": seq, "end": seq, "note": f"{notice}\n\n{shown.text}"}


def _transcript(node: Node) -> str:
    calls = (f"[call {call.name}] {call.arguments}" for call in node.calls)
    media = (each.data for each in node.media)
    return "\n".join(filter(None, [f"## {node.role}", node.reasoning, node.text, *media, *calls]))
