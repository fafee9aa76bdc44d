"""The child process that the bundle starts, with DSH's home as its argument."""

import os
import signal
import sys
from pathlib import Path

from token_optimizer.adapters.dsh.bridge import Bridge
from token_optimizer.adapters.dsh.channel import Channel

# Ctrl-C reaches the whole process group, but DSH decides when to stop: it closes our input.
signal.signal(signal.SIGINT, signal.SIG_IGN)
# Whatever a plugin prints goes to standard error, where it cannot corrupt a reply.
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
channel = Channel(sys.stdin.buffer, replies)
channel.serve(Bridge(Path(sys.argv[1]), channel.ask).handle)
