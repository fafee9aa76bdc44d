"""The Python side alone, on more histories than the real DSH has time for."""

import itertools
import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from support import prose

from token_optimizer.adapters.dsh import messages
from token_optimizer.adapters.dsh.bridge import Bridge

CONFIG = {"prices": {"input": 1, "cacheRead": 1, "cacheWrite": 1, "output": 1}}
WINDOW = 16_000
MOVES = st.sampled_from(["read", "read", "write", "small", "small", "user", "context", "restart"])


def message(role, text, **fields):
    return {"role": role, "content": [{"type": "text", "text": text}], **fields}


class Surface:
    """Stands in for the bundle: holds the messages, and makes the rewrites."""

    def __init__(self, home):
        self.home, self.seqs, self.successors = home, itertools.count(), {}
        self.nodes = []
        self.add(message("system", "Be brief.", head=True))
        self.add(message("user", "Go.", source="user"))
        self.restart()

    def restart(self):
        self.bridge, self.sent = Bridge(self.home, self.summarize), set()

    def add(self, node):
        self.nodes.append({**node, "seq": next(self.seqs)})

    def step(self, pending=()):
        order = [node["seq"] for node in self.nodes]
        fresh = [node for node in self.nodes if node["seq"] not in self.sent]
        self.sent = set(order)
        agent = {"id": "s", "provider": "p", "model": "m", "context_window": WINDOW}
        surface = {"order": order, "fresh": fresh, "pending": list(pending)}
        request = {"op": "step", "config": CONFIG, "agent": agent, "surface": surface}
        return self.bridge.handle(request)["rewrites"]

    def apply(self, rewrites):
        for each in rewrites:
            if "note" in each:
                note = message("user", each["note"], source="dsh-token-optimizer")
                self.replace(each["start"], each["end"], note)
            else:
                old = self.nodes[self.place(each["seq"])]
                self.replace(each["seq"], each["seq"], old | message("tool", each["text"]))

    def summarize(self, question):
        self.apply(question["rewrites"])
        checkpoint = message("user", "DSH's own checkpoint", source="compact-checkpoint")
        self.replace(question["start"], question["end"], checkpoint)
        return {"text": f"Summary {next(self.seqs)}."}

    def place(self, seq):
        while seq in self.successors:
            seq = self.successors[seq]
        return [node["seq"] for node in self.nodes].index(seq)

    def replace(self, start, end, node):
        span, seq = slice(self.place(start), self.place(end) + 1), next(self.seqs)
        self.successors |= {old["seq"]: seq for old in self.nodes[span]}
        self.nodes[span] = [{**node, "seq": seq}]


@settings(max_examples=15)
@given(st.lists(MOVES, min_size=30, max_size=45))
def test_the_rewrites_leave_a_valid_surface_that_needs_no_more(moves):
    with tempfile.TemporaryDirectory() as home:
        surface, said = Surface(Path(home)), []
        for number, move in enumerate(moves):
            pending = []
            if move == "restart":
                surface.restart()
            elif move == "user":
                said.append(f"Wish {number}.")
                pending = [message("user", said[-1], source="user")]
            elif move == "context":
                surface.add(message("system", "The sandbox has changed.", source="system-prompt"))
            else:
                arguments = {"content": prose(number, 6000)} if move == "write" else {"path": "a"}
                call = {"type": "tool-call", "id": str(number), "name": move}
                call["arguments"] = json.dumps(arguments)
                surface.add({"role": "assistant", "content": [call]})
                text = prose(number, 6000 if move == "read" else 30)
                surface.add(message("tool", text, toolCallId=str(number)))
            surface.apply(surface.step(pending))
            for each in pending:
                surface.add(each)
            assert surface.step() == []

            nodes = [messages.read(each)[0] for each in surface.nodes]
            calls = [call.id for node in nodes for call in node.calls]
            assert calls == [node.call_id for node in nodes if node.role == "tool"]
            shown = "\n".join(node.text for node in nodes)
            assert nodes[0].role == "system" and all(shown.count(wish) == 1 for wish in said)
            assert "DSH's own checkpoint" not in shown and "<user>\nThe sandbox" not in shown
            assert len(json.dumps(surface.nodes)) < 4 * WINDOW
