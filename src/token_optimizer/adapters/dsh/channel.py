"""JSON lines between the bundle and this process.

The bundle sends `{id, op, ...}` and gets `{id, result}` or `{id, error}`. While it waits, it may
get `{id, question}`, which it answers with `{id, answer}`.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import IO, Any

from token_optimizer import diagnostics

Json = dict[str, Any]

_request: ContextVar[int] = ContextVar("request")


class Channel:
    def __init__(self, source: IO[bytes], sink: IO[bytes]) -> None:
        self._source, self._sink = source, sink
        self._writing = threading.Lock()
        self._answers: dict[int, SimpleQueue[Json]] = {}

    def serve(self, handle: Callable[[Json], Json]) -> None:
        """Answer until the input ends, in threads, as one session's summary may take minutes."""
        for line in self._source:
            if not line.endswith(b"\n"):  # DSH was killed while it wrote.
                return
            message = json.loads(line)
            if "answer" in message:
                self._answers[message["id"]].put(message["answer"])
            else:
                threading.Thread(target=self._reply, args=(handle, message), daemon=True).start()

    def ask(self, question: Json) -> Json:
        """Put a question to the sender of the request that this thread is handling."""
        number = _request.get()
        self._answers[number] = SimpleQueue()
        try:
            self._send(id=number, question=question)
            return self._answers[number].get()
        finally:
            del self._answers[number]

    def _reply(self, handle: Callable[[Json], Json], request: Json) -> None:
        _request.set(request["id"])
        try:
            self._send(id=request["id"], result=handle(request))
        except Exception as error:
            self._send(id=request["id"], error=diagnostics.describe(error))

    def _send(self, **message: Any) -> None:
        # Escaped to ASCII, which carries the lone surrogates that DSH's tools can produce.
        line = json.dumps(message, allow_nan=False).encode() + b"\n"
        with self._writing, suppress(OSError):  # If DSH has gone, so has our input.
            self._sink.write(line)
            self._sink.flush()
