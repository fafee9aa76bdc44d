"""The proxy under 200 streams at once: the time that it adds, its errors and its memory.

Each of 200 agents holds one conversation after another. A reply streams for about three seconds,
and the next request follows at once, with one more result. The load is first sent with no proxy.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import quantiles

import aiohttp
import zstandard
from aiohttp import web
from inputs import output

STREAMS, STEPS, EVENTS, REPLY_SECONDS = 200, 12, 30, 3.0
DIRECT_SECONDS, PROXIED_SECONDS = 20, 200
DELTA = b'data: {"type":"content_block_delta","index":0,"delta":{"text":"some words"}}\n\n'
TEXTS = [output(shape, 5000, seed) for shape in ("log", "json") for seed in range(50)]


async def model(request: web.Request) -> web.StreamResponse:
    size = len(await request.read())
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    usage = {"input_tokens": 900, "cache_read_input_tokens": size // 3, "output_tokens": 90}
    start = {"type": "message_start", "message": {"usage": usage}}
    await response.write(f"data: {json.dumps(start)}\n\n".encode())
    for _ in range(EVENTS):
        await asyncio.sleep(random.uniform(0, 2 * REPLY_SECONDS / EVENTS))
        await response.write(DELTA)
    await response.write(b'data: {"type":"message_stop"}\n\n')
    return response


async def agent(
    http: aiohttp.ClientSession, url: str, name: int, times: list, errors: list
) -> None:
    await asyncio.sleep(REPLY_SECONDS * name / STREAMS)
    head = json.dumps({"model": "claude-sonnet-5", "tools": [{"name": "spill_retrieve_spill"}]})
    for number in count():
        session, messages = f"{name}-{number}", ['{"role": "user", "content": "Look into it."}']
        for step in range(STEPS if number else 1 + name % STEPS):
            id, text = f"{session}-{step}", random.choice(TEXTS)
            call = {"type": "tool_use", "id": id, "name": "bash", "input": {"command": f"./{id}"}}
            result = {"type": "tool_result", "tool_use_id": id, "content": text}
            messages.append(json.dumps({"role": "assistant", "content": [call]}))
            messages.append(json.dumps({"role": "user", "content": [result]}))
            data = f'{head[:-1]}, "stream": true, "messages": [{",".join(messages)}]}}'
            started = time.perf_counter()
            try:
                async with http.post(url, data=data, headers={"x-session-id": session}) as response:
                    reply = await response.content.readany()
                    times.append(time.perf_counter() - started)
                    reply += await response.read()
                if response.status != 200 or reply.count(DELTA) != EVENTS:
                    errors.append(response.status)
            except aiohttp.ClientError as error:
                errors.append(error)


async def load(url: str, seconds: int, process: subprocess.Popen) -> tuple[list, list, list]:
    """The times to the first byte, the errors, and the process's megabytes every 20 seconds."""
    times, errors, memory = [], [], []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        agents = [agent(http, f"{url}/v1/messages", n, times, errors) for n in range(STREAMS)]
        running = asyncio.gather(*agents)
        for _ in range(seconds // 20):
            await asyncio.sleep(20)
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            memory.append(round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6))
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
    return times, errors, memory


async def refusals(url: str) -> None:
    bomb = zstandard.ZstdCompressor().compressobj()
    packed = b"".join(bomb.compress(bytes(2**24)) for _ in range(256)) + bomb.flush()
    async with aiohttp.ClientSession() as http:
        started, headers = time.perf_counter(), {"content-encoding": "zstd"}
        async with http.post(f"{url}/v1/messages", data=packed, headers=headers) as response:
            took = (time.perf_counter() - started) * 1000
            print(f"4 GiB, compressed: {response.status} after {took:.0f} ms")


def started(*command: str, **environment: str) -> tuple[subprocess.Popen, str]:
    process = subprocess.Popen(
        [sys.executable, *command], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )
    return process, process.stdout.readline().strip()


def main() -> None:
    upstream, direct = started(__file__, "model")
    with tempfile.TemporaryDirectory() as home:
        command = ["-m", "token_optimizer", "proxy", "--port", "0", "--upstream", direct]
        before = time.perf_counter()
        proxy, url = started(*command, TOKEN_OPTIMIZER_HOME=home)
        print(f"start-up: {time.perf_counter() - before:.2f} s")
        try:
            plain = quantiles(asyncio.run(load(direct, DIRECT_SECONDS, upstream))[0], n=100)
            times, errors, memory = asyncio.run(load(url, PROXIED_SECONDS, proxy))
            added = [(a - b) * 1000 for a, b in zip(quantiles(times, n=100), plain, strict=True)]
            print(f"{STREAMS} streams, {len(times):,} requests, {len(errors)} errors")
            print(f"added: {added[49]:.1f} ms at the median, {added[98]:.1f} ms at the 99th")
            print("MB, every 20 s:", *memory)
            asyncio.run(refusals(url))
        finally:
            for process in (proxy, upstream):
                process.terminate()
                process.wait()


async def serve() -> None:
    runner = web.ServerRunner(web.Server(model, access_log=None, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve()) if sys.argv[1:] else main()
