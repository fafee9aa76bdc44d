"""The time that the DSH bridge adds to a tool result of 20 kB and of 2.7 MB.

    python scripts/benchmarks/bridge.py

The real DSH calls a tool that returns a test log, and a listener outside ours times the whole of
`tools/post-execute`. Within the child, `Session.post_execute` is timed too. For each result, the
difference is the bridge's: JSON, the pipe, a thread and the session lookup.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from dsh.rig import Rig
from dsh.scripted_model import Call, Say, ScriptedModel

SIZES = {"20 kB": (20_000, 31), "2.7 MB": (2_700_000, 7)}
STOPWATCH = """
import { appendFileSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
export const inject = ['tools', 'tokenOptimizer']
export function apply(ctx, { times }) {
  const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
  // A command takes a moment, in which the bridge reports the usage of the reply before it.
  const execute = ({ log }) => sleep(50, readFileSync(log, 'utf8'))
  ctx.tools.register({ name: 'test', description: 'Test', parameters: {}, output, execute })
  ctx.on('tools/post-execute', async (_exec, _result, next) => {
    const start = performance.now()
    const decision = await next()
    appendFileSync(times, `${performance.now() - start}\\n`)
    return decision
  }, { prepend: true })
}
"""
CHILD_STOPWATCH = """
import os, time
from token_optimizer import Session

def timed(session, result, policy=Session.post_execute):
    start = time.perf_counter()
    text = policy(session, result)
    os.write(times, b"%f\\n" % (1000 * (time.perf_counter() - start)))
    return text

times = os.open(os.environ["POLICY_TIMES"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
Session.post_execute = timed
"""


def write_logs(folder, size, count):
    for run in range(count):
        lines = (f"tests/test_{size}_{run}.py::test_case_{n} PASSED\n" for n in range(size // 30))
        (path := folder / f"{size}-{run}.txt").write_text("".join(lines)[:size])
        yield path


def measure(rig, logs):
    """The milliseconds of each result: in all, and in the policy alone."""
    plugin, total, policy = (rig.folder / name for name in ("stopwatch.mjs", "total", "policy"))
    plugin.write_text(STOPWATCH)
    total.write_text("")
    (rig.folder / "sitecustomize.py").write_text(CHILD_STOPWATCH)
    rig.env |= {"PYTHONPATH": str(rig.folder), "POLICY_TIMES": str(policy)}
    row = {"id": "stopwatch", "name": str(plugin), "config": {"times": str(total)}}
    with rig.sdk({"insert": [row]}, compaction=False) as harness:
        script = [*(Call("test", {"log": str(log)}) for log in logs), Say("Done.")]
        _, requests = rig.turn(harness.start_session(), script)
    assert all("SPILL_ID" in text for text in requests[-1].tool_results)
    return [list(map(float, path.read_text().split())) for path in (total, policy)]


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedModel([]) as model:
        rig = Rig(Path(folder), model)
        rig.install("sdk")
        print(f"{'median ms':<10}{'in all':>10}{'policy':>10}{'bridge':>10}")
        for name, (size, count) in SIZES.items():
            total, policy = measure(rig, list(write_logs(rig.workspace, size, count)))
            bridge = [whole - part for whole, part in zip(total, policy, strict=True)]
            medians = (f"{statistics.median(times):>10.1f}" for times in (total, policy, bridge))
            print(f"{name:<10}{''.join(medians)}")


if __name__ == "__main__":
    main()
