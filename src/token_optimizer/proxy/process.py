"""Running a client so that its terminal, its signals and its exit status are as without us."""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
_PASSED_ON = {*_FROM_TERMINAL, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD}


class Client:
    """Runs the client as a child process, and forwards signals to it.

    Create it before any thread starts: it blocks signals, and threads inherit that.
    """

    def __init__(self) -> None:
        # Where the default is to ignore a signal, some systems drop it though it is blocked.
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)

    def run(self, program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> int:
        """Returns its exit status, or the negative of the signal that killed it."""
        child = os.posix_spawn(
            program,
            [program, *arguments],
            environment,
            setsigmask=self._mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
        )
        while True:
            number, is_from_terminal = _next_signal()
            if number != signal.SIGCHLD and not is_from_terminal:
                os.kill(child, number)
            ended, status = os.waitpid(child, os.WNOHANG | os.WUNTRACED)
            if ended and not os.WIFSTOPPED(status):
                return os.waitstatus_to_exitcode(status)
            if ended:  # It has suspended itself, and the shell waits for us to do the same.
                signal.raise_signal(signal.SIGTSTP)
                os.kill(child, signal.SIGCONT)


def exit_like(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status)


def _next_signal() -> tuple[int, bool]:
    """Wait for a signal. Returns its number, and whether it came from the terminal.

    The client is in our process group, so it gets the terminal's signals by itself.
    """
    if sys.platform == "darwin":  # macOS cannot tell who sent a signal.
        return (number := signal.sigwait(_AWAITED)), number in _FROM_TERMINAL
    received = signal.sigwaitinfo(_AWAITED)
    return received.si_signo, received.si_signo in _FROM_TERMINAL and received.si_pid == 0
