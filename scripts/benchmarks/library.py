"""Time `Session` on small and large inputs, and measure what it holds."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from inputs import exchange, output, scratch_host

from token_optimizer import Host

USER = {"role": "user", "content": "Carry on."}


def ms(work: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def results(host: Host) -> None:
    print("One new result: reduce, count and archive (median ms of 3; extra memory at 27 MB)")
    for shape in ("log", "json", "source", "one line"):
        times = []
        for chars in (20_000, 2_700_000, 27_000_000):
            runs = []
            for seed in range(3):
                history = [USER, *exchange("c", output(shape, chars, seed), command="./run")]
                runs.append(ms(host.session(f"{shape}{chars}{seed}").prepare, history))
            times.append(statistics.median(runs))
        tracemalloc.start()
        host.session(f"{shape} traced").prepare(history)
        extra = tracemalloc.get_traced_memory()[1] / len(history[-1]["content"])
        tracemalloc.stop()
        print(
            f"  {shape:9} 20 kB {times[0]:5.1f}   2.7 MB {times[1]:6.1f}   27 MB {times[2]:7.1f}"
            f" ({times[2] / times[1]:.1f}x the time, {extra:.1f}x the input in memory)"
        )


def steps(host: Host) -> None:
    print("`prepare` with one new small result (median and worst ms of 50 steps)")
    for calls in (20, 2000):
        for style in ("own history", "fed back", "closing reminder"):
            session = host.session(f"{style}{calls}", context_window=10**7)
            history = [USER]
            for number in range(calls):
                history += exchange(
                    f"c{number}", output("log", 900, number), command=f"job {number}"
                )
            first, times = ms(session.prepare, history), []
            for number in range(50):
                history = session.prepare(history) if style == "fed back" else history
                history += exchange(f"n{number}", output("log", 300, number), command="status")
                closing = [{"role": "user", "content": f"Step {number}."}] * (style[0] == "c")
                times.append(ms(session.prepare, history + closing))
            print(
                f"  {calls:4} calls, {style:16} {statistics.median(times):5.2f} {max(times):7.1f}"
                f"   (first request {first:.0f})"
            )


def paging(host: Host) -> None:
    print("`retrieve_spill` (ms): every page of an artifact, then one search for a missing word")
    session = host.session("paging")
    for chars in (2_700_000, 27_000_000):
        text = output("log", chars)
        spill = host.context.archive(session.agent, text)
        pages = [
            {"spillId": spill, "offset": at, "limit": 8192} for at in range(0, len(text), 8192)
        ]
        paged = sum(ms(session.call_tool, "retrieve_spill", page) for page in pages)
        searched = ms(session.call_tool, "retrieve_spill", {"spillId": spill, "query": "absent"})
        print(f"  {chars / 1e6:4.1f} MB: {len(pages)} pages {paged:.0f}, search {searched:.0f}")


def server(host: Host) -> None:
    print("A server's sessions, each with one reduced result")
    text = output("log", 5000)
    for number in range(1, 10_001):
        host.session(f"user {number}").prepare([USER, *exchange("c", f"{number}\n{text}")])
        if number in (1000, 10_000):
            gc.collect()
            files = len(list(Path("/dev/fd").glob("*")))
            status = Path("/proc/self/status")
            lines = status.read_text().splitlines() if status.exists() else []
            memory = "".join(
                f", {line.split()[1]} kB resident" for line in lines if "VmRSS" in line
            )
            print(
                f"  after {number:5}: {len(gc.get_objects())} objects, {files} open files{memory}"
            )


if __name__ == "__main__":
    for benchmark in (server, steps, paging, results):
        with scratch_host() as fresh:
            benchmark(fresh)
