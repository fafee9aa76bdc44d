"""Run by `scripts/soak [KILLS CRASHES PURGES]`, and not by the tests.

Four replicas at a time work on shared sessions, and each is killed after a random time. Every
tenant's session has a fork, whose parent is purged once the fork exists. Other purges take whole
sessions while they run. At the end every id that a surviving session published must come back.
"""

import json
import logging
import os
import random
import select
import signal
import sys
import tempfile
import time
from collections import defaultdict
from itertools import count

from stores.server import Server
from stores.work import PRICES, dead, ids_in, step

from token_optimizer import Host, LogError

REPLICAS, STEPS, FORK_AT, AT_ONCE = 4, 24, 14, 6


def replica(host, progress, out):
    chance = random.Random()
    while True:
        name = chance.choice(list(progress))
        progress[name] = steps = min(STEPS, progress[name] + 1)
        # Past a point a fork carries the conversation on.
        options = {"parent": name, "fork": True} if steps > FORK_AT else {}
        id = f"{name}/fork" if options else name
        ids = ids_in(step(host, id, steps, topic=name, **options))
        os.write(out, json.dumps([name, id, steps, ids]).encode() + b"\n")


def purge(host, ids):
    while True:
        try:
            return host.purge(ids=ids)
        except LogError:
            time.sleep(0.3)


def crash(server):
    server.stop()
    server.start()


def spawn(work, *arguments):
    if (child := os.fork()) == 0:
        try:
            work(*arguments)
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    return child


def main(kills=2000, crashes=20, purges=200):
    logging.disable(logging.WARNING)
    with Server(durable=True) as server, tempfile.TemporaryDirectory() as home:
        config = {"prices": PRICES, "store": server.url(server.new_database())}
        host = Host.load([[{"id": "dsh-token-optimizer", "config": config}]], home)
        step(host, "warm-up", 4)
        chance, names = random.Random(1), (f"s{n}" for n in count())
        progress = {next(names): 0 for _ in range(AT_ONCE)}
        published, purged, running, helpers = defaultdict(set), set(), {}, []
        crasher, killed, (readable, writable), unread, requests = None, 0, os.pipe(), b"", 0
        while killed < kills or running:
            while killed + len(running) < kills and len(running) < REPLICAS:
                child = spawn(replica, host, progress, writable)
                running[child] = time.monotonic() + chance.uniform(0.02, 0.5)
            while select.select([readable], [], [], 0.005)[0]:
                *lines, unread = (unread + os.read(readable, 2**20)).split(b"\n")
                for name, id, steps, ids in map(json.loads, lines):
                    requests += 1
                    published[id].update(ids)
                    if name in progress:
                        progress[name] = max(progress[name], steps)
                    if progress.get(name) == STEPS:
                        del progress[name]
                        progress[next(names)] = 0
                if min(running.values(), default=0) < time.monotonic():
                    break
            for child in [child for child, end in running.items() if end < time.monotonic()]:
                os.kill(child, signal.SIGKILL)
                assert os.waitpid(child, 0)[1] == signal.SIGKILL, "a replica failed by itself"
                del running[child]
                killed += 1
                if killed % (kills // crashes) == kills // crashes // 2:
                    assert crasher is None or os.waitpid(crasher, 0)[1] == 0
                    crasher = spawn(crash, server)
                if killed % (kills // purges) == 0:
                    parents = [n for n in progress if published[f"{n}/fork"] and n not in purged]
                    name = chance.choice(parents or list(progress))
                    # Without a fork yet, the whole conversation is given up.
                    purged |= {name} if parents else {name, f"{name}/fork"}
                    helpers.append(
                        spawn(purge, host, [name] if parents else [name, f"{name}/fork"])
                    )
        assert all(os.waitpid(child, 0)[1] == 0 for child in [*helpers, crasher])
        with Host.load([[{"id": "dsh-token-optimizer", "config": config}]], home) as fresh:
            surviving = {id: ids for id, ids in published.items() if ids and id not in purged}
            lost = {id: dead(fresh.session(id), list(ids)) for id, ids in surviving.items()}
        host.close()
    print(f"{killed} kills, {crashes} crashes of the database, {len(helpers)} purges")
    print(f"{requests} requests; {len(surviving)} surviving sessions", end=" ")
    print(f"published {sum(map(len, surviving.values()))} ids")
    print("lost:", {id: ids for id, ids in lost.items() if ids} or "none")
    sys.exit(any(lost.values()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
