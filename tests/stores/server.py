"""A PostgreSQL server of our own, and a wire to it that can be watched, frozen and cut."""

import os
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "pass-w0rd-9f2c"


def programs():
    """The folder of the server's programs, or None."""
    found = [
        shutil.which("initdb"),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1],
    ]
    return next((Path(each).resolve().parent for each in found if each), None)


class Server:
    def __init__(self, durable=False):
        self._folder, self._names = Path(tempfile.mkdtemp(prefix="postgres-")), count()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-N", "-U", "agent", "-A", "md5", "--pwfile=password", "-E", "UTF8")
        self._options = f"-p {self.port} -h 127.0.0.1 -k '' -N 200" + " -F" * (not durable)
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", self._options)

    def stop(self, mode="immediate"):
        """`immediate` is as a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def url(self, name, port=None):
        return f"postgresql://agent:{PASSWORD}@127.0.0.1:{port or self.port}/{name}"

    def new_database(self):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'store_{next(self._names)}')}")
        return name

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, check=True)


class Wire(socketserver.ThreadingTCPServer):
    """While it is not `flowing` it holds what it is sent, as a frozen server does."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port = port, self.server_address[1]
        self.flowing, self.statements = threading.Event(), 0
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.flowing.set()
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        wire, client = self.server, self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", wire.target)) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(2**20)):
                        return
                    wire.flowing.wait()
                    # The message by which the server says that it is ready for the next.
                    wire.statements += source is server and data.endswith(b"Z\0\0\0\5I")
                    (server if source is client else client).sendall(data)
