"""Runs one command beside the scripted model. It is started in a network namespace of its own."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from clients import model

PORT = 8900


def interrupt_at_stall(process, requests):
    """Signal the command alone, as `kill` does, while the model keeps it waiting."""
    while process.poll() is None:
        if any('"stall"' in path.read_text()[-200:] for path in requests.iterdir()):
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            return
        time.sleep(0.1)


def main(job):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    requests = Path(job["requests"])
    server = model.serve(job["lanes"], PORT, requests, job["first"])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    process = subprocess.Popen(
        job["command"], env=job["environment"], cwd=job["folder"], stdin=subprocess.DEVNULL
    )
    threading.Thread(target=interrupt_at_stall, args=[process, requests], daemon=True).start()
    try:
        status = process.wait(150)
    finally:
        process.kill()
    time.sleep(0.3)  # For the model to notice a connection that was closed.
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main(json.load(sys.stdin))
