"""A warm `prepare` on SQLite and on a local PostgreSQL, what it stores, and many sessions."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import psycopg
from inputs import exchange, output

from token_optimizer import Host

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from stores.server import Server

USAGE = {"prompt_tokens": 9000, "completion_tokens": 90}
SOURCE = output("source", 2_000_000)


def host_on(store: str | None, home: str) -> Host:
    config = {"store": store} if store else {}
    return Host.load([[{"id": "dsh-token-optimizer", "config": config}]], home)


def warm(hosts: list[Host], name: str, chars: int, steps: int = 400) -> float:
    """The median milliseconds of a `prepare` with one new result. The hosts take turns."""
    messages, times = [{"role": "user", "content": "Go."}], []
    for step in range(steps):
        messages += exchange(str(step), output("log", chars, step), command=f"./job {step}")
        session = hosts[step % len(hosts)].session(name, model="deepseek-v4-pro")
        started = time.perf_counter()
        session.prepare(messages)
        times.append(time.perf_counter() - started)
        session.record_usage(USAGE)
    return median(times[20:]) * 1000


def stored(url: str) -> tuple[int, int]:
    rows = (
        "SELECT (SELECT count(*) FROM token_optimizer_events) + count(*) FROM token_optimizer_texts"
    )
    with psycopg.connect(url) as connection, host_on(url, ".") as host:
        archive = host.context.manager.get_plugin("archive").store
        size = sum(host.log.space().values()) + sum(archive.space([]).values())
        return connection.execute(rows).fetchone()[0], size


def active(store: str, count: int) -> None:
    """Sessions of 30 reads, about 22,000 tokens, take turns. Run in a process of its own."""
    with tempfile.TemporaryDirectory() as home, host_on(store, home) as host:
        histories = [[{"role": "user", "content": f"Task {n}."}] for n in range(count)]
        for n, messages in enumerate(histories):
            for step in range(30):
                at = (n * 31 + step) * 2500 % (len(SOURCE) - 2500)
                messages += exchange(str(step), SOURCE[at : at + 2500], "read", path=f"{step}.py")
        for turn in range(6):
            times = []
            for n, messages in enumerate(histories):
                messages += exchange(f"t{turn}", "ok", command=f"./job {turn}")
                started = time.perf_counter()
                host.session(f"{count}-{n}", model="deepseek-v4-pro").prepare(messages)
                times.append(time.perf_counter() - started)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"  {count:>5} active sessions: {mean(times) * 1000:.2f} ms a request, {megabytes:.0f} MB"
    )


def main() -> None:
    with Server(durable=True) as server, tempfile.TemporaryDirectory() as home:
        for label, chars in (("a small result", 300), ("a reduced result of 20 kB", 20_000)):
            url = server.url(server.new_database())
            for name, store in (("SQLite", None), ("PostgreSQL", url)):
                with host_on(store, home) as one, host_on(store, home) as other:
                    alone = warm([one], f"alone {chars}", chars)
                    if store:
                        rows, size = stored(url)
                        print(
                            f"  each request stores {rows / 400:.1f} rows, {size / 400:,.0f} bytes"
                        )
                    turns = warm([one, other], f"in turn {chars}", chars)
                print(f"{name}, {label}: {alone:.2f} ms; on two hosts in turn {turns:.2f} ms")
        for name, store in (("SQLite", ""), ("PostgreSQL", url)):
            print(name, flush=True)
            for count in ("30", "1000"):
                subprocess.run([sys.executable, __file__, count], env=os.environ | {"STORE": store})


if __name__ == "__main__":
    active(os.environ["STORE"], int(sys.argv[1])) if sys.argv[1:] else main()
