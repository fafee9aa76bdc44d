"""A conversation with results to reduce and to age, and a replica that prepares its requests."""

import json
import re
import subprocess
import sys

from support import ROOT, exchange, prose, user

from token_optimizer import Host

PRICES = {"input": 1, "cacheRead": 0.6, "cacheWrite": 1.25, "output": 5}


def history(name, steps):
    messages = [user(f"Work on {name}.")]
    for n in range(steps):
        passing = "".join(f"tests/{name}_{n}.py::test[{row}] PASSED\n" for row in range(150))
        text = passing if n % 3 == 0 else prose(f"{name}{n}", 4000)
        messages += exchange(f"{name}-{n}", text, command=f"./job {n % 4}", note="why " * 40)
    return messages


def ids_in(value):
    return sorted(set(re.findall(r"sha256:[0-9a-f]{12,64}", json.dumps(value))))


def dead(session, value):
    """The ids in `value`, and in what they name, that do not come back. It heals none."""
    waiting, lost, seen = ids_in(value), [], set()
    for id in waiting:
        if id not in seen and not seen.add(id):
            try:
                waiting += ids_in(session._conversation.context.load(session.agent, id).text)
            except Exception:
                lost.append(id)
    return lost


def step(host, name, steps, topic=None, **options):
    session = host.session(name, **options)
    request = session.prepare(history(topic or name, steps))
    session.record_usage({"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 9})
    return request


class Replica:
    def __init__(self, **environment):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "stores.work"],
            cwd=ROOT / "tests",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment or None,
        )

    def ask(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


def serve(orders, answers):
    with Host.load([[{"id": "dsh-token-optimizer", "config": {"prices": PRICES}}]]) as host:
        for line in orders:
            name, order = json.loads(line)
            answer = (
                step(host, name, order) if type(order) is int else dead(host.session(name), order)
            )
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.stdin, sys.stdout)
