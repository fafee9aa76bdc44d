"""Time the command as a whole process (median ms of 9 runs)."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inputs import output

COMMAND = Path(sys.executable).with_name("token-optimizer")
SAMPLE = Path(__file__).resolve().parents[2] / "docs" / "samples" / "pytest.log"


def measure(label: str, *command: str | Path) -> str:
    times = []
    for _ in range(9):
        started = time.perf_counter()
        done = subprocess.run(command, check=True, capture_output=True, encoding="utf-8")
        times.append((time.perf_counter() - started) * 1000)
    print(f"{label:34}{statistics.median(times):6.0f}")
    return done.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOKEN_OPTIMIZER_HOME"] = home
        (large := Path(home, "large.log")).write_text(output("log", 2_700_000))
        measure("python itself", sys.executable, "-c", "pass")
        measure("compress, the sample log", COMMAND, "compress", SAMPLE)
        (spill, *_) = re.findall(
            r"sha256:\w+", measure("compress, 2.7 MB", COMMAND, "compress", large)
        )
        measure("retrieve, a search of 2.7 MB", COMMAND, "retrieve", spill, "--query", "error")
        measure("config", COMMAND, "config")
        measure("stats", COMMAND, "stats")
        measure("purge --all --dry-run", COMMAND, "purge", "--all", "--dry-run")
