"""Real PostgreSQL and Valkey servers on loopback, for tests. Where one isn't installed, the test is skipped.

with postgres() as server:
    url = server.new_database()
    server.stop()    # as in a crash
    server.start()   # on the same port, with the same data
"""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PATIENCE = 60  # seconds


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """A child process that listens on ``port``."""

    crash_signal = signal.SIGKILL

    def __init__(self, folder, **options):
        self.folder, self.port = folder, free_port()
        self.options = {"cwd": folder, **options}
        self.process = None

    def command(self):
        raise NotImplementedError

    def check(self):
        """Raise OSError until it serves."""
        socket.create_connection(("127.0.0.1", self.port), PATIENCE).close()

    def start(self):
        log = self.folder / f"{self.port}.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(self.command(), stdout=output, stderr=output, **self.options)
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self.check()
            except OSError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    raise RuntimeError(f"the server did not start:\n{log.read_text()[-3000:]}") from None
                time.sleep(0.02)

    def stop(self):
        if self.process is not None:
            self.process.send_signal(self.crash_signal)
            self.process.wait()
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Postgres(Server):
    crash_signal = signal.SIGQUIT  # No checkpoint is made, but unlike SIGKILL it takes the children along.

    def __init__(self, folder, programs):
        super().__init__(folder)
        self._programs, self._numbers = programs, itertools.count()
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            self.options["user"] = "nobody"
        create = [programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(create, check=True, capture_output=True, **self.options)
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "max_connections=200"]
        return [self._programs / "postgres", "-D", "data", "-p", str(self.port), *(f"--{each}" for each in settings)]

    def check(self):
        self.execute("SELECT 1")

    def execute(self, statement):
        import psycopg

        try:
            with psycopg.connect(self.url, autocommit=True) as connection:
                connection.execute(statement)
        except psycopg.OperationalError as error:
            raise ConnectionError(error) from None

    def new_database(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name


class Valkey(Server):
    def __init__(self, folder, program, durable):
        super().__init__(folder)
        self._program, self._durable = program, durable
        self.url = f"redis://127.0.0.1:{self.port}"

    def command(self):
        durable = ["--appendonly", "yes" if self._durable else "no"]
        return [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *durable]

    def check(self):
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as connection:
            connection.sendall(b"PING\r\n")
            if not connection.recv(100).startswith(b"+PONG"):
                raise ConnectionError("it is still loading")


@contextmanager
def postgres():
    pytest.importorskip("psycopg", reason="needs psycopg")
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    installed = on_path or sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not installed:
        pytest.skip("needs PostgreSQL's initdb and postgres")
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder), installed[-1].parent) as server:
        yield server


@contextmanager
def valkey(*, durable=True):
    """Unless it is ``durable``, a restart loses all its data."""
    if not (program := shutil.which("valkey-server") or shutil.which("redis-server")):
        pytest.skip("needs valkey-server or redis-server")
    with tempfile.TemporaryDirectory() as folder, Valkey(Path(folder), program, durable) as server:
        yield server
