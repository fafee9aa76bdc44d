"""Scenarios that fork, drop privileges or set limits, and so need a process of their own."""

import json
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from support import assert_paired, exchange, prose, user

from token_optimizer import Host

CLASSIC = [[{"id": "dsh-token-optimizer", "config": {"profile": "classic"}}]]
HISTORY = [user(), *(m for n in range(60) for m in exchange(f"c{n}", prose(n, 13_000)))]


def upto(step):
    return HISTORY[: 3 + 2 * step]


def _after(host, breakage):
    session = host.session("s")
    first = session.prepare(upto(0))
    breakage()
    requests = [session.prepare(upto(step)) for step in (1, 2, 3)]
    return {"whole": requests[-1][3:] == upto(3)[3:], "extends": requests[-1][:3] == first}


def full_disk(home):
    limit = (1024, resource.RLIM_INFINITY)
    return _after(
        Host.load(CLASSIC, home), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )


def read_only_home(home):
    def lock_out():
        import structlog  # noqa: F401 - the interpreter may be out of the other user's reach

        host.close()
        for path in [*home.rglob("*"), home]:
            path.chmod(0o555)
        if os.geteuid() == 0:
            os.seteuid(65534)

    with tempfile.TemporaryDirectory() as folder:
        host = Host.load(CLASSIC, home := Path(folder))
        user_id = os.geteuid()
        outcome = _after(host, lock_out)
        os.seteuid(user_id)
    return outcome


def kills(home):
    """An agent with a small window is killed at random, and each time resumes where it was."""
    chance, killed, published, number, step = random.Random(7), 0, {}, 0, 0
    host = Host.load(CLASSIC, home)  # It opens nothing until a child uses it.
    Host.load(CLASSIC, home / "warm-up").session("s").prepare(upto(0))
    while killed < 200 or number < 2:  # On a busy machine each life gets less far.
        readable, writable = os.pipe()
        if not (child := os.fork()):
            _work(host, number, step, writable)
        os.close(writable)
        with os.fdopen(readable) as pipe:
            pipe.readline()
            time.sleep(chance.random() * 0.03)
            os.kill(child, signal.SIGKILL)
            for line in (line for line in pipe if line.endswith("\n")):
                step, spills = json.loads(line)
                published.setdefault(number, set()).update(spills)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        killed += 1
        number, step = (number + 1, 0) if step >= 10 else (number, step)
    lost, cuts, summaries = [], 0, 0
    for each in range(number + 1):
        session = _session(host, each)
        replies = {
            id: session.call_tool("retrieve_spill", {"spillId": id})
            for id in published.get(each, ())
        }
        lost += [id for id, reply in replies.items() if not reply.startswith("Retrieved")]
        for further in range(10, 25):
            assert_paired(session.prepare(upto(further)))
        cuts += session.projection()["cuts"]
        summaries += session.projection()["compactionCount"]
    count = sum(map(len, published.values()))
    return {"kills": killed, "lost": lost, "published": count, "cuts": cuts, "summaries": summaries}


def _session(host, number):
    summarize = (lambda messages: time.sleep(0.002) or "Notes.") if number % 2 == 0 else None
    return host.session(str(number), context_window=4000, summarize=summarize)


def _work(host, number, first, pipe):
    try:
        os.write(pipe, b"started\n")
        session = _session(host, number)
        for step in range(first, 15):
            spills = re.findall(r"sha256:\w+", json.dumps(session.prepare(upto(step))))
            os.write(pipe, f"{json.dumps([step + 1, sorted(set(spills))])}\n".encode())
        time.sleep(60)
    finally:
        os._exit(1)


def crowd(home):
    with ProcessPoolExecutor(8, get_context("fork")) as pool:
        runs = [run for some in pool.map(_four_threads, [home] * 8, range(8)) for run in some]
    host = Host.load(CLASSIC, home)
    stored = {name: host.session(name, context_window=5000).prepare(upto(19)) for name, _ in runs}
    keys = [event.data["key"] for event in host.log.events("shared", kind="tool/result")]
    return {
        "workers": len(runs),
        "agreed": all(request == stored[name] for name, request in runs),
        "decided_once": len(keys) == len(set(keys)) == 20,
    }


def _four_threads(home, process):
    host = Host.load(CLASSIC, home)

    def run(name):
        for step in range(20):
            assert_paired(request := host.session(name, context_window=5000).prepare(upto(step)))
        return name, request

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, ["shared", "shared", f"{process}-a", f"{process}-b"]))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
