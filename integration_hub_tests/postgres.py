"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg2


def find_binaries():
    # Debian keeps the server's programs off the PATH.
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return Path(found[-1]).resolve().parent if found[-1] else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def throwaway_postgres(binaries, *, fsync=False, tls_from=None):
    """Yields the server's URL without a database name."""
    with restartable_postgres(binaries, fsync=fsync, tls_from=tls_from) as server:
        yield server.url


class Postgres:
    def __init__(self, command, process, port):
        self.url = f"postgresql+psycopg2://hub@127.0.0.1:{port}"
        self._command, self._process, self._port = command, process, port

    def start(self):
        self._server = subprocess.Popen(self._command, stderr=subprocess.DEVNULL, **self._process)
        _wait_until_ready(self._port)

    def stop(self):
        """At once, as in a crash."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()


@contextmanager
def restartable_postgres(binaries, *, fsync=False, tls_from=None):
    """`tls_from` is a folder with ca.pem and key.pem."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="ihub-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        process = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        initdb = [
            binaries / "initdb",
            "-D",
            "data",
            "-U",
            "hub",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        subprocess.run(initdb, check=True, **process)
        port = free_port()
        command = [binaries / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        if tls_from:
            command.append("--ssl=on")
            for source, name in (("ca.pem", "server.crt"), ("key.pem", "server.key")):
                copy = shutil.copy(tls_from / source, Path(folder, "data", name))
                copy.chmod(0o600)
                if user:
                    shutil.chown(copy, user)
        server = Postgres([*command, f"--fsync={fsync}"], process, port)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def _wait_until_ready(port):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg2.connect(host="127.0.0.1", port=port, user="hub", dbname="postgres").close()
        except psycopg2.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
