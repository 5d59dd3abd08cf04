"""Fixtures that start real servers on loopback, for the tests that `make test` leaves out."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "s3cret"
_databases = count(1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    def __init__(self, folder):
        programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        found = shutil.which(
            "initdb", path=os.pathsep.join([*map(str, programs), *os.get_exec_path()])
        )
        assert found, "These tests need Postgres: apt-get install postgresql"
        self._programs, self._folder, self.port = Path(found).resolve().parent, folder, free_port()
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "-N", "-EUTF8"
        )

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F -c timezone=Asia/Tokyo -c datestyle=german"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "fast")

    def url(self, database):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"


class Database:
    def __init__(self, url):
        self.url = url

    def execute(self, statements):
        """The rows of the statement, if it has any."""
        import psycopg

        with psycopg.connect(self.url, autocommit=True, options="-c datestyle=iso") as connection:
            result = connection.execute(statements)
            return result.fetchall() if result.description else None


@pytest.fixture(scope="session")
def postgres_server():
    with tempfile.TemporaryDirectory(prefix="driftdesk-postgres-") as folder:
        server = PostgresServer(Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgres(postgres_server):
    """An empty database."""
    name = f"shop{next(_databases)}"
    Database(postgres_server.url("postgres")).execute(f"CREATE DATABASE {name}")
    return Database(postgres_server.url(name))
