"""The child process that the bundle starts, with DSH's home as its argument."""

import logging
import os
import signal
import sys
from pathlib import Path

from token_optimizer import diagnostics
from token_optimizer.adapters.dsh.bridge import Bridge
from token_optimizer.adapters.dsh.channel import Channel

AUDIT = "TOKEN_OPTIMIZER_DSH_AUDIT"


def audit_to(path: Path) -> None:
    """Append the audit records to a file, since DSH's users cannot configure our logging."""
    logger = logging.getLogger("token_optimizer.audit")
    try:
        path.touch(0o600)
        logger.addHandler(logging.FileHandler(path, encoding="utf-8"))
    except OSError as error:
        diagnostics.warn(f"cannot write to ${AUDIT}", path=path, cause=diagnostics.describe(error))
    else:
        logger.setLevel(logging.INFO)


# Ctrl-C reaches the whole process group, but DSH decides when to stop: it closes our input.
signal.signal(signal.SIGINT, signal.SIG_IGN)
# Whatever a plugin prints goes to standard error, where it cannot corrupt a reply.
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
if audit := os.environ.get(AUDIT):
    audit_to(Path(audit).expanduser())
channel = Channel(sys.stdin.buffer, replies)
channel.serve(Bridge(Path(sys.argv[1]), channel.ask).handle)
