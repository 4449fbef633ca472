"""A PostgreSQL server of the tests' own, on loopback, and tables in it."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp"}


def find_programs():
    """The folder of initdb: on the PATH, or else where Debian keeps it."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((each.parent for each in found), key=lambda folder: float(folder.parent.name), default=None)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def running_server():
    """A connection to a new server with the default settings, which is gone afterwards."""
    psycopg = pytest.importorskip("psycopg")
    if (programs := find_programs()) is None:
        pytest.skip("PostgreSQL is not installed: initdb is neither on the PATH nor in /usr/lib/postgresql")
    user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # initdb refuses root
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            log = Path(folder, "log")
            assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "-U", "tests", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)
        try:
            address = {"host": "127.0.0.1", "port": port, "dbname": "postgres"}
            with psycopg.connect(**address, user="tests", password=password, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_postgres(connection, query, frame, table="data", types=None):
    """`types` overrides the columns' own. A float's NaN arrives as NaN, not as NULL."""
    kinds = {name: TYPES.get(frame[name].dtype.kind, "text") for name in frame} | (types or {})
    columns = [
        frame[name] if frame[name].dtype == float else frame[name].astype(object).where(frame[name].notna(), None)
        for name in frame
    ]
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quoted(table)} ({', '.join(f'{quoted(name)} {kinds[name]}' for name in frame)})")
        with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in zip(*columns, strict=True):
                copy.write_row(row)
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])
