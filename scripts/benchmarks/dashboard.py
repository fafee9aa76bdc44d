"""Time the dashboard's pages in Chromium: python scripts/benchmarks/dashboard.py

The home holds 1,000 sessions: short ones, one of 2,000 calls, and one with a 27 MB result.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright

from token_optimizer import Host

SESSIONS, SHORT_CALLS, LONG_CALLS, RUNS = 1000, 10, 2000, 5


def work(host: Host, name: str, calls: int, lines: int) -> None:
    session = host.session(name, model="claude-sonnet-5")
    history = [{"role": "user", "content": "Make the tests pass."}]
    for number in range(calls):
        function = {"name": "bash", "arguments": json.dumps({"command": f"pytest -v t{number}"})}
        call = {"id": f"call-{number}", "type": "function", "function": function}
        tests = range(lines if number % 10 == 0 else 3)
        output = "\n".join(f"t{number}.py::test_case_{test} PASSED" for test in tests)
        history.append({"role": "assistant", "content": None, "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        session.prepare(history)
        session.record_usage({"prompt_tokens": 100, "completion_tokens": 20})


def time_pages(address: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        base, _, token = address.partition("?")
        page.goto(f"{base}session?{token}&id=huge")
        original = page.locator("a[href^='/original']").first.get_attribute("href")
        for label, url in {
            f"overview of {SESSIONS:,} sessions": address,
            f"session of {LONG_CALLS:,} calls": f"{base}session?{token}&id=long",
            "original of 27 MB": base + original.lstrip("/"),
            "tools, across all sessions": f"{base}tools?{token}",
        }.items():
            seconds = []
            for _ in range(RUNS):
                started = time.perf_counter()
                assert page.goto(url).ok
                seconds.append(time.perf_counter() - started)
            print(f"{label}: {seconds[0]:.2f} s first, {statistics.median(seconds):.2f} s median")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TOKEN_OPTIMIZER_HOME=home, HF_HUB_OFFLINE="1")
        with Host.load() as host:
            for number in range(SESSIONS - 2):
                work(host, f"short-{number}", SHORT_CALLS, 100)
            work(host, "long", LONG_CALLS, 100)
            work(host, "huge", 1, 880_000)
        command = [sys.executable, "-m", "token_optimizer", "dashboard"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started = time.perf_counter()
        with subprocess.Popen(command, text=True, **pipes) as server:
            try:
                address = server.stdout.readline().strip()
                print(f"command prints its address: {time.perf_counter() - started:.2f} s")
                time_pages(address)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
