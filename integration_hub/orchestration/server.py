"""Runs Dagster's web server and daemon on a project, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from integration_hub.config.console import DAGSTER_VARIABLE
from integration_hub.errors import SetupError
from integration_hub.orchestration import api, forking, programs
from integration_hub.orchestration.instance import (
    open_instance,
    prepare_home,
    process_variables,
    project_file,
)

_HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    log: Path
    process: subprocess.Popen[bytes]

    def wait(self, seconds: float | None = None) -> None:
        """Returns after `seconds`, and raises if Dagster ends before that."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
            last = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
            raise SetupError(f"Dagster has stopped. The end of {self.log}:\n{last}")

    def launch(self, job: str, company: str | None = None) -> None:
        """Queues a run, as the Launch button does."""
        api.launch(self.url, job, company=company)


@contextmanager
def serve(root: Path, port: int | None, environment: Mapping[str, str]) -> Iterator[Server]:
    """`environment` is added to that of Dagster's processes."""
    home = prepare_home(root)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home / ".serving", timeout=0))
        except Timeout:
            raise SetupError(f"Dagster is running on {root} already.") from None
        open_instance(root).dispose()  # Makes the tables, or names what is wrong with the settings.
        for candidate in filter(None, map(_free_port, [port] if port else [3000, 0])):
            with _started(root, home, candidate, environment) as server:
                # Dagster takes seconds to listen, in which another project's may take the port.
                _wait_for_listener(server, candidate)
                if _listens(server.process, candidate):
                    yield server
                    return
    raise SetupError(f"{f'Port {port}' if port else 'The port'} is in use. Choose another with --port.")


@contextmanager
def _started(root: Path, home: Path, port: int, environment: Mapping[str, str]) -> Iterator[Server]:
    url, log = f"http://{_HOST}:{port}", home / "server.log"
    workspace = project_file(root, "workspace.yaml")
    ours = {DAGSTER_VARIABLE: url, forking.VARIABLE: "1"}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", programs.MODULE, "dev", "-w", workspace, "-h", _HOST, "-p", str(port)],
            cwd=home,
            env={**os.environ, **environment, **process_variables(root), **ours},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            # Ctrl-C then reaches only us, and we stop Dagster in order.
            start_new_session=True,
        )
    try:
        yield Server(url, log, process)
    finally:
        _stop(process)


def _free_port(wanted: int) -> int | None:
    """0 asks for any."""
    with suppress(OSError), socket.create_server((_HOST, wanted)) as probe:
        return int(probe.getsockname()[1])
    return None


def _wait_for_listener(server: Server, port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
            return
        server.wait(0.25)
    raise SetupError(f"Dagster did not start within {_START_SECONDS} s. See {server.log}.")


def _listens(process: subprocess.Popen[bytes], port: int) -> bool:
    for member in _family(process):
        with suppress(psutil.NoSuchProcess):
            sockets = member.net_connections("tcp4")
            if any(each.status == psutil.CONN_LISTEN and each.laddr == (_HOST, port) for each in sockets):
                return True
    return False


def _family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return list(psutil.Process(process.pid).children(recursive=True))
    return []


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Dagster would let runs and code servers linger. A run that is cut loses nothing, so none stays."""
    family = _family(process)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # Also those started since we looked.
    for child in family:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.kill()
    process.wait()
