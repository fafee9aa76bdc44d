"""Time `token-optimizer replay`, start to finish: python scripts/benchmarks/replay.py [ARGUMENTS]

The arguments go to the command. With none, it replays the recorded sessions in ../shared/data.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3
SESSIONS = Path(__file__).resolve().parents[3] / "shared" / "data" / "sessions"


def main() -> None:
    arguments = sys.argv[1:] or [str(SESSIONS)]
    command = [sys.executable, "-m", "token_optimizer", "replay", "--json", *arguments]
    seconds = []
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "TOKEN_OPTIMIZER_HOME": home, "HF_HUB_OFFLINE": "1"}
        for _ in range(RUNS):
            started = time.perf_counter()
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            seconds.append(time.perf_counter() - started)
            if done.returncode:
                sys.exit(done.stderr)
    totals = json.loads(done.stdout)["totals"]
    print(
        f"replay of {totals['sessions']} sessions, {totals['calls']} calls: "
        f"{statistics.median(seconds):.1f} s (median of {RUNS})"
    )


if __name__ == "__main__":
    main()
